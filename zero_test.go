package seawall_test

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/chaos"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/replica"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

// argument returns a harmless value of the given type.
func argument(t *testing.T, of reflect.Type) reflect.Value {
	for _, value := range []any{t.Context(), must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://billing.test/", nil))} {
		if reflect.TypeOf(value).AssignableTo(of) && of != reflect.TypeFor[any]() {
			return reflect.ValueOf(value)
		}
	}
	if of.Kind() != reflect.Func {
		return reflect.Zero(of)
	}
	return reflect.MakeFunc(of, func([]reflect.Value) (results []reflect.Value) {
		for result := range of.Outs() {
			results = append(results, reflect.Zero(result))
		}
		return results
	})
}

func TestZeroValueWorksOrNamesItsConstructor(t *testing.T) {
	for of, constructor := range map[reflect.Type]string{
		reflect.TypeFor[seawall.Pipeline]():            "seawall.New",
		reflect.TypeFor[seawall.Attempt]():             "seawall.Hold",
		reflect.TypeFor[timeout.Timeout]():             "timeout.New",
		reflect.TypeFor[retry.Retrier]():               "retry.New",
		reflect.TypeFor[hedge.Hedger]():                "hedge.New",
		reflect.TypeFor[breaker.Breaker]():             "breaker.New",
		reflect.TypeFor[bulkhead.Bulkhead]():           "bulkhead.New",
		reflect.TypeFor[ratelimit.Limiter]():           "ratelimit.New",
		reflect.TypeFor[fallback.Cache[string, int]](): "fallback.NewCache",
		reflect.TypeFor[seawallhttp.Pool]():            "seawallhttp.NewPool",
		reflect.TypeFor[replica.Set[int]]():            "replica.NewSet",
		reflect.TypeFor[policy.ShedWatch]():            "policy.WatchShed",
		// These have no constructor, or work without it.
		reflect.TypeFor[seawall.Registry]():            "",
		reflect.TypeFor[seawall.Error]():               "",
		reflect.TypeFor[chaos.Injector]():              "",
		reflect.TypeFor[fallback.Group[string, int]](): "",
		reflect.TypeFor[seawallhttp.Transport]():       "",
	} {
		for method := range reflect.PointerTo(of).Methods() {
			if _, promoted := reflect.TypeFor[context.Context]().MethodByName(method.Name); promoted && constructor == "policy.WatchShed" {
				continue // As for any nil context.
			}
			args := []reflect.Value{reflect.New(of)}
			for i := 1; i < method.Type.NumIn(); i++ {
				if !method.Type.IsVariadic() || i < method.Type.NumIn()-1 {
					args = append(args, argument(t, method.Type.In(i)))
				}
			}
			func() {
				defer func() {
					if value := recover(); value != nil {
						assert.NotEmpty(t, constructor, "%v.%s: %v", of, method.Name, value)
						assert.Contains(t, fmt.Sprint(value), constructor, "%v.%s", of, method.Name)
					}
				}()
				method.Func.Call(args)
			}()
		}
	}
}

func TestCallThroughAPolicyThatWasNeverMadeNamesItsConstructor(t *testing.T) {
	hedging := func(h *hedge.Hedger) fake.Runner {
		return func(ctx context.Context, fn fake.Func) error {
			_, err := hedge.Do(ctx, h, fake.Script(fn).Get)
			return err
		}
	}
	for constructor, runners := range map[string][]fake.Runner{
		"timeout.New":   {new(timeout.Timeout).Run, (*timeout.Timeout)(nil).Run},
		"retry.New":     {new(retry.Retrier).Run, (*retry.Retrier)(nil).Run},
		"hedge.New":     {hedging(new(hedge.Hedger)), hedging(nil)},
		"breaker.New":   {new(breaker.Breaker).Run, (*breaker.Breaker)(nil).Run},
		"bulkhead.New":  {new(bulkhead.Bulkhead).Run, (*bulkhead.Bulkhead)(nil).Run},
		"ratelimit.New": {new(ratelimit.Limiter).Run, (*ratelimit.Limiter)(nil).Run},
	} {
		for _, run := range runners {
			assert.ErrorContains(t, run.Call(fake.Panic), constructor)
		}
	}
	for constructor, gates := range map[string][]policy.Gate{
		"breaker.New":   {new(breaker.Breaker), (*breaker.Breaker)(nil)},
		"bulkhead.New":  {new(bulkhead.Bulkhead), (*bulkhead.Bulkhead)(nil)},
		"ratelimit.New": {new(ratelimit.Limiter), (*ratelimit.Limiter)(nil)},
	} {
		for _, gate := range gates {
			_, err := gate.Acquire(t.Context())
			assert.ErrorContains(t, err, constructor)
			_, err = seawall.New("billing", seawall.Config{Gates: []policy.Gate{gate}})
			assert.ErrorContains(t, err, constructor)
		}
	}
}
