package seawallhttp_test

import (
	"log"
	"net/http"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawallhttp"
)

func ExampleStatusPage() {
	pipelines := seawall.NewRegistry()
	if err := pipelines.Apply(map[string]seawall.Config{"billing": seawall.Defaults()}); err != nil {
		log.Fatal(err)
	}

	admin := http.NewServeMux()
	admin.Handle("/debug/seawall/", seawallhttp.StatusPage(pipelines))

	// Keep it off the port that your users reach.
	server := &http.Server{Addr: "127.0.0.1:6060", Handler: admin, ReadHeaderTimeout: 5 * time.Second}
	log.Fatal(server.ListenAndServe())
}
