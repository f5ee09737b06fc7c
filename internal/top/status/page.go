// Package status serves the status page and its JSON.
package status

import (
	"crypto/rand"
	_ "embed" // For the page's files.
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/seawall-go/seawall"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed text.js
	textJS string
	//go:embed row.js
	rowJS string
	//go:embed page.js
	pageJS string
)

// Page is seawallhttp.StatusPage.
func Page(pipelines *seawall.Registry) http.Handler {
	if pipelines == nil {
		panic("seawallhttp: StatusPage needs a Registry, not nil; make one with seawall.NewRegistry")
	}
	return &page{history{registry: pipelines}}
}

type page struct{ history history }

func (s *page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "seawall: the status page is read-only; use GET", http.StatusMethodNotAllowed)
		return
	}
	query := r.URL.Query()
	switch format := query.Get("format"); strings.ToLower(format) {
	case "":
		s.serveHTML(w)
	case "json":
		s.serveJSON(w, r, query)
	default:
		http.Error(w, fmt.Sprintf("seawall: format is %.40q; use json, or leave it out for the page", format), http.StatusBadRequest)
	}
}

// The HTML holds no data. Its script fetches the JSON and writes it as text, and
// the browser is told to refuse any other way of writing it.
func (s *page) serveHTML(w http.ResponseWriter) {
	nonce := rand.Text()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", fmt.Sprintf(
		"default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%[1]s'; connect-src 'self'; img-src data:; "+
			"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'", nonce))
	_, _ = strings.NewReplacer("{{nonce}}", nonce, "/*{{css}}*/", pageCSS, "/*{{js}}*/", textJS+rowJS+pageJS).WriteString(w, pageHTML)
}

func (s *page) serveJSON(w http.ResponseWriter, r *http.Request, query url.Values) {
	limit := math.MaxInt
	if text := query.Get("limit"); text != "" {
		var err error
		if limit, err = strconv.Atoi(text); err != nil || limit < 0 {
			http.Error(w, fmt.Sprintf("seawall: limit is %.40q; use a whole number, or leave it out for every Pipeline", text), http.StatusBadRequest)
			return
		}
	}
	reading, err := s.history.read(r.Context())
	if err != nil {
		http.Error(w, "seawall: the request ended in the second that the first reading takes; try again", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s.report(reading, query.Get("q"), limit, query["open"])) // It fails only if the client has left.
}
