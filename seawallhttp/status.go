package seawallhttp

import (
	"net/http"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/status"
)

// StatusPage returns a read-only page that shows each Pipeline of pipelines
// live, the unhealthy ones first. Mount it at any path. It loads nothing from
// elsewhere and shows no error text, but it names your dependencies and checks
// no password: serve it where you would serve net/http/pprof.
//
// With ?format=json it serves the same data as JSON; q=text keeps the names that
// contain text, and limit=n the first n Pipelines.
//
// It costs nothing while nobody looks. Rates come from comparing one request's
// counters with an earlier one's, so the first JSON request after a quiet time
// takes a second. It panics if pipelines is nil.
func StatusPage(pipelines *seawall.Registry) http.Handler { return status.Page(pipelines) }
