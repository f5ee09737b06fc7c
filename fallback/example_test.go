package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/policy"
)

func ExampleDo() {
	ctx := context.Background()
	recommend := func(context.Context) ([]string, error) { return nil, errors.New("connection refused") }

	res, err := fallback.Do(ctx, recommend, fallback.Value([]string{"socks", "tea"}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Value, res.Degraded, res.Cause)
	// Output: [socks tea] true connection refused
}

func ExampleChain() {
	original := func(context.Context) (string, error) { return "", errors.New("store is down") }
	thumbnail := func(context.Context, error) (string, error) { return "", errors.New("no thumbnail") }

	res, err := fallback.Do(context.Background(), original, fallback.Chain(fallback.Func(thumbnail), fallback.Value("placeholder")))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s (%v)\n", res.Value, res.Cause)
	// Output: placeholder (store is down; fallback: no thumbnail)
}

func ExampleCache() {
	balances, err := fallback.NewCache[string, int](fallback.CacheConfig{MaxEntries: 10_000, MaxAge: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	down, forbidden := errors.New("down"), policy.Permanent(errors.New("forbidden"))
	for _, outcome := range []error{nil, down, forbidden, down} {
		getBalance := func(context.Context) (int, error) { return 120, outcome }
		res, err := fallback.Do(context.Background(), getBalance, balances.For("user-1"))
		fmt.Println(res.Value, res.Degraded, err)
	}
	// Output:
	// 120 false <nil>
	// 120 true <nil>
	// 0 false forbidden
	// 0 false down
}

func ExampleCache_Restore() {
	rates, err := fallback.NewCache[string, float64](fallback.CacheConfig{})
	if err != nil {
		log.Fatal(err)
	}
	saved := []fallback.Entry[string, float64]{{Key: "EUR", Value: 1.1, FetchedAt: time.Now().Add(-20 * time.Minute)}}
	if err := rates.Restore(saved); err != nil {
		log.Fatal(err)
	}

	getRate := func(context.Context) (float64, error) { return 0, errors.New("down") }
	res, err := fallback.Do(context.Background(), getRate, rates.For("EUR"))
	fmt.Println(res.Value, res.Age.Round(time.Minute), err)
	// Output: 1.1 20m0s <nil>
}

func ExampleGroup() {
	var profiles fallback.Group[string, string] // Shared by all requests.

	profile, err := profiles.Do(context.Background(), "user-1", func(context.Context) (string, error) {
		return "fetched once for all who ask meanwhile", nil
	})
	fmt.Println(profile, err)
	// Output: fetched once for all who ask meanwhile <nil>
}

func ExampleCache_freshFor() {
	rates, err := fallback.NewCache[string, float64](fallback.CacheConfig{FreshFor: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	fetch := func(context.Context) (float64, error) {
		fmt.Println("fetching")
		return 1.08, nil
	}
	for range 2 {
		res, err := fallback.Do(context.Background(), fetch, rates.For("EUR"))
		fmt.Println(res.Value, res.Degraded, err)
	}
	// Output:
	// fetching
	// 1.08 false <nil>
	// 1.08 false <nil>
}
