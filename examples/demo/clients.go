package main

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawallhttp"
)

// A client asks the dependency for a price, on behalf of one user.
type client func(context.Context) answer

func getPrice(ctx context.Context, client *http.Client, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := seawallhttp.Check(client.Do(req))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	price, err := io.ReadAll(resp.Body)
	return string(price), err
}

// withPlainRetries is the usual loop: a timeout, and exponential backoff with jitter.
func withPlainRetries(url string, base http.RoundTripper) (client, error) {
	client := &http.Client{Transport: base, Timeout: attemptTimeout}
	return func(ctx context.Context) answer {
		for attempt := range attempts {
			if attempt > 0 {
				time.Sleep(rand.N(50 * time.Millisecond << attempt))
			}
			if _, err := getPrice(ctx, client, url); err == nil {
				return fresh
			}
		}
		return failed
	}, nil
}

func withPipeline(url string, base http.RoundTripper) (client, error) {
	cfg := seawall.Defaults()
	cfg.Timeout.Attempt, cfg.Timeout.Total = attemptTimeout, attempts*attemptTimeout
	prices, err := seawall.New("prices", cfg)
	if err != nil {
		return nil, err
	}
	lastKnown, err := fallback.NewCache[string, string](fallback.CacheConfig{MaxAge: time.Minute})
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: seawallhttp.NewTransport(base, prices)}
	return func(ctx context.Context) answer {
		res, err := fallback.Do(ctx, func(ctx context.Context) (string, error) {
			return getPrice(ctx, client, url)
		}, lastKnown.For(url))
		switch {
		case err != nil:
			return failed
		case res.Degraded:
			return stale
		}
		return fresh
	}, nil
}
