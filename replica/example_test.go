package replica_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/replica"
)

func query(_ context.Context, address, words string) (string, error) {
	if address == "b:80" {
		return "", errors.New("connection refused")
	}
	return "ten results for " + words, nil
}

func Example() {
	ctx := context.Background()
	search, err := seawall.New("search", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	servers, err := replica.NewSet([]string{"a:80", "b:80", "c:80"}, replica.Config{})
	if err != nil {
		log.Fatal(err)
	}
	page, err := seawall.DoOn(ctx, search, servers, func(ctx context.Context, address string) (string, error) {
		return query(ctx, address, "tea")
	})
	fmt.Println(page, err)
	// Output: ten results for tea <nil>
}

func ExampleFollow() {
	ctx := context.Background() // The lookups stop when it ends.
	askRegistry := func(context.Context) ([]string, error) { return []string{"a:80", "c:80"}, nil }

	servers, err := replica.Follow(ctx, askRegistry, replica.Config{})
	if err != nil {
		log.Fatal(err)
	}
	for _, member := range servers.Snapshot().Members {
		fmt.Println(member.Name, member.State)
	}
	// Output:
	// a:80 healthy
	// c:80 healthy
}
