// Quickstart is the README's first program.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
)

func main() {
	search, err := seawall.New("search", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	attempts := 0
	recommend := func(context.Context) (string, error) {
		attempts++
		return "", errors.New("connection refused") // The dependency is down.
	}

	var res fallback.Result[string]
	for range 50 {
		res, err = seawall.DoOr(context.Background(), search, recommend, fallback.Value("bestsellers"))
		if err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("50 calls, %d attempts, showing %s (degraded: %t)\n", attempts, res.Value, res.Degraded)
}
