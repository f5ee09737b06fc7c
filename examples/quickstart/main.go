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
	recommend := func(context.Context) (string, error) {
		return "", errors.New("connection refused") // The dependency is down.
	}

	res, err := seawall.DoOr(context.Background(), search, recommend, fallback.Value("bestsellers"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("showing", res.Value)
	fmt.Println("because", res.Cause)
}
