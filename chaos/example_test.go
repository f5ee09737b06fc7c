package chaos_test

import (
	"context"
	"fmt"
	"log"

	"github.com/seawall-go/seawall/chaos"
)

func Example() {
	faults, err := chaos.New(chaos.Config{Seed: 1, ErrorRate: 0.25})
	if err != nil {
		log.Fatal(err)
	}
	failed := 0
	for range 1000 {
		if faults.Run(context.Background(), func(context.Context) error { return nil }) != nil {
			failed++
		}
	}
	fmt.Println(failed, "of 1000 calls failed")
	// Output: 245 of 1000 calls failed
}
