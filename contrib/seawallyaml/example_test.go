package seawallyaml_test

import (
	"fmt"
	"log"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallyaml"
)

func ExampleParse() {
	configs, err := seawallyaml.Parse([]byte(`
defaults:
  start_from: builtin
pipelines:
  billing:
    timeout: {attempt: 500ms}
`))
	if err != nil {
		log.Fatal(err)
	}

	pipelines := seawall.NewRegistry()
	if err := pipelines.Apply(configs); err != nil {
		log.Fatal(err)
	}
	billing, ok := pipelines.Get("billing")
	if !ok {
		log.Fatal("no settings for billing")
	}

	timeouts := billing.Config().Timeout
	fmt.Println(timeouts.Attempt, timeouts.Total)
	// Output: 500ms 30s
}

func ExampleError() {
	_, err := seawallyaml.Parse([]byte(`pipelines:
  billing:
    breaker: {open_for: 10}
    retry: {maxAttempts: 5}
`))
	fmt.Println(err)
	// Output:
	// line 3: pipelines.billing.breaker.open_for is 10; add a unit, such as 10ms or 10s
	// line 4: pipelines.billing.retry.maxAttempts is not a setting; write max_attempts
}

func ExampleWatch() {
	pipelines := seawall.NewRegistry()
	stop, err := seawallyaml.Watch("/etc/shop/seawall.yaml", pipelines, seawallyaml.WatchConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer stop()
}
