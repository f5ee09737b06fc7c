// Apiclient is a client for a JSON API that has bad moments. Reads are retried,
// a charge is retried only if it has an idempotency key, and every attempt is signed.
package main

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawallhttp"
)

type invoice struct{ Cents int }

type billingAPI struct {
	url    string
	client *http.Client
}

func newBillingAPI(url string, secret []byte) (*billingAPI, error) {
	billing, err := seawall.New("billing", seawall.Defaults())
	if err != nil {
		return nil, err
	}
	transport := seawallhttp.NewTransport(http.DefaultTransport, billing)
	transport.ConnectTimeout = 2 * time.Second
	transport.Prepare = func(req *http.Request) error {
		date := time.Now().UTC().Format(http.TimeFormat)
		mac := hmac.New(sha256.New, secret)
		fmt.Fprintln(mac, req.Method, req.URL.Path, date)
		req.Header.Set("Date", date)
		req.Header.Set("Signature", hex.EncodeToString(mac.Sum(nil)))
		return nil
	}
	return &billingAPI{url, &http.Client{Transport: transport}}, nil
}

func (api *billingAPI) invoice(ctx context.Context, id int) (inv invoice, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint(api.url, "/invoices/", id), nil)
	if err != nil {
		return inv, err
	}
	resp, err := seawallhttp.Check(api.client.Do(req))
	if err != nil {
		return inv, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&inv)
	return inv, err
}

func (api *billingAPI) charge(ctx context.Context, inv invoice, key string) error {
	body, err := json.Marshal(inv)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, api.url+"/charges", bytes.NewReader(body))
	if err != nil {
		return err
	}
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
	}
	resp, err := seawallhttp.Check(api.client.Do(req))
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func run(ctx context.Context, out io.Writer) error {
	var requests atomic.Int64
	server := httptest.NewServer(flakyBilling(&requests))
	defer server.Close()
	api, err := newBillingAPI(server.URL, []byte("not a real secret"))
	if err != nil {
		return err
	}

	inv, err := api.invoice(ctx, 7)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "invoice 7: %d cents (requests: %d)\n", inv.Cents, requests.Swap(0))

	_, err = api.invoice(ctx, 8)
	if failed, ok := errors.AsType[*seawallhttp.ResponseError](err); ok {
		fmt.Fprintf(out, "invoice 8: status %d (requests: %d)\n", failed.StatusCode, requests.Swap(0))
	}
	for _, key := range []string{"", "invoice-7"} {
		err = api.charge(ctx, inv, key)
		fmt.Fprintf(out, "charge with key %q: %v (requests: %d)\n", key, err, requests.Swap(0))
	}
	return nil
}

// flakyBilling stands in for the API. It fails its first request since the count was reset.
func flakyBilling(requests *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch n := requests.Add(1); {
		case r.Header.Get("Signature") == "":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/invoices/8":
			w.WriteHeader(http.StatusNotFound)
		case n == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, `{"Cents": 4200}`)
		}
	}
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
