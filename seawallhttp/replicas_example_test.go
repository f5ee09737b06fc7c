package seawallhttp_test

import (
	"context"
	"log"
	"net/http"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/replica"
	"github.com/seawall-go/seawall/seawallhttp"
)

func ExampleTransport_replicas() {
	search, err := seawall.New("search", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	servers, err := replica.NewSet([]string{"https://a.example.com/v1", "https://b.example.com/v1"}, replica.Config{})
	if err != nil {
		log.Fatal(err)
	}
	transport := seawallhttp.NewTransport(nil, search)
	transport.Replicas = map[string]*replica.Set[string]{"search": servers}
	client := &http.Client{Transport: transport}
	resp, err := client.Get("https://search/items?q=tea")
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()
}

func ExampleByAddress() {
	ctx := context.Background()
	search, err := seawall.New("search", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	servers, err := replica.FollowDNS(ctx, "search.prod:8443", replica.Config{})
	if err != nil {
		log.Fatal(err)
	}
	transport := seawallhttp.NewTransport(seawallhttp.ByAddress(nil), search)
	transport.Replicas = map[string]*replica.Set[string]{"search.prod": servers}
	client := &http.Client{Transport: transport}
	resp, err := client.Get("https://search.prod/items?q=tea")
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()
}
