package seawallhttp_test

import (
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawallhttp"
)

func ExampleTransport_download() {
	files, err := seawall.New("files", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	// This server cuts each response after 20 bytes.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		whole := httptest.NewRecorder()
		whole.Header().Set("ETag", `"v1"`)
		http.ServeContent(whole, r, "", time.Time{}, strings.NewReader("A download that is cut goes on where it stopped."))
		maps.Copy(w.Header(), whole.Header())
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Next(20))
	}))
	defer server.Close()

	transport := seawallhttp.NewTransport(http.DefaultTransport, files)
	transport.Prepare = func(req *http.Request) error {
		fmt.Printf("GET with Range %q\n", req.Header.Get("Range"))
		return nil
	}
	resp, err := (&http.Client{Transport: transport}).Get(server.URL)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resp.Body.Close()
	whole, err := io.ReadAll(resp.Body)
	fmt.Println(string(whole), err)
	// Output:
	// GET with Range ""
	// GET with Range "bytes=20-47"
	// GET with Range "bytes=40-47"
	// A download that is cut goes on where it stopped. <nil>
}
