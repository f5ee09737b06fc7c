package seawallhttp

import "net/http"

// A safety is how freely a request may be sent more than once.
type safety uint8

const (
	atMostOnce safety = iota
	// A key makes only our own resends safe. Another provider never saw it, and a
	// function that is run again may make a new one.
	safeWithKey
	// A write that is safe to repeat may not be safe to race: the second copy gets
	// a quick 404 or 409, which would win.
	safeToRepeat
	safeToRace
)

func safetyOf(req *http.Request, m marks) safety {
	switch key, keyed := idempotencyKey(req); {
	case m.AtMostOnce || !canRewind(req):
		return atMostOnce
	case onlyReads(req), m.Idempotent != 0 && m.Idempotent == targetOf(req):
		return safeToRace
	// A key with no values is net/http's way to say idempotent and send nothing.
	case req.Method == http.MethodPut, req.Method == http.MethodDelete, keyed && len(key) == 0:
		return safeToRepeat
	case keyed && key[0] != "": // An empty one is a mistake, and protects nothing.
		return safeWithKey
	}
	return atMostOnce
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
