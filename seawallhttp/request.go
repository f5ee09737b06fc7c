package seawallhttp

import "net/http"

func (m *marks) mayResend(req *http.Request) bool {
	if m.AtMostOnce {
		return false
	}
	if m.isIdempotent(req) {
		return true
	}
	// A key with no values is net/http's way to say idempotent and send nothing.
	// One whose value is empty is a mistake, and protects nothing.
	key, ok := idempotencyKey(req)
	return ok && (len(key) == 0 || key[0] != "")
}

func (m *marks) isIdempotent(req *http.Request) bool {
	return onlyReads(req) || req.Method == http.MethodPut || req.Method == http.MethodDelete || m.vouchFor(req)
}

// reliesOnKey reports whether only a key that the server gets makes req safe to resend.
func (m *marks) reliesOnKey(req *http.Request) bool {
	key, _ := idempotencyKey(req)
	return len(key) > 0 && !m.isIdempotent(req)
}

// A write that is safe to repeat may not be safe to race: the second copy gets
// a quick 404 or 409, which would win.
func (m *marks) mayHedge(req *http.Request) bool {
	return (onlyReads(req) || m.vouchFor(req)) && first(req.Header, "Upgrade") == ""
}

func onlyReads(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return false
}

var keyHeaders = [...]string{"Idempotency-Key", "X-Idempotency-Key"}

func idempotencyKey(req *http.Request) (values []string, ok bool) {
	if values, ok = req.Header[keyHeaders[0]]; !ok {
		values, ok = req.Header[keyHeaders[1]]
	}
	return values, ok
}
