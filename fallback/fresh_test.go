package fallback_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/fake"
)

func TestFreshValueSavesTheCall(t *testing.T) {
	type fetch = func(context.Context) (string, error)
	type result = fallback.Result[string]
	for name, call := range map[string]func(context.Context, fetch, fallback.Fallback[string]) (result, error){
		"Do": fallback.Do[string],
		"Chain": func(ctx context.Context, fn fetch, fb fallback.Fallback[string]) (result, error) {
			return fallback.Do(ctx, fn, fallback.Chain(fallback.Func(func(context.Context, error) (string, error) { return "", fake.ErrDown }), fb))
		},
		"Group": func(ctx context.Context, fn fetch, fb fallback.Fallback[string]) (result, error) {
			return new(fallback.Group[int, string]).DoOr(ctx, 0, fn, fb)
		},
		"DoOr": func(ctx context.Context, fn fetch, fb fallback.Fallback[string]) (result, error) {
			p, err := seawall.New("prices", seawall.Config{})
			res, callErr := seawall.DoOr(ctx, p, fn, fb)
			return res, errors.Join(err, callErr)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cache, calls := newCache(t, fallback.CacheConfig{FreshFor: time.Minute}), 0
				var outcome error
				get := func(key string) result {
					res, err := call(t.Context(), func(context.Context) (string, error) { calls++; return strconv.Itoa(calls), outcome }, cache.For(key))
					require.NoError(t, err)
					return res
				}
				assert.Equal(t, result{Value: "1"}, get("a"))
				time.Sleep(59 * time.Second)
				assert.Equal(t, result{Value: "1", Age: 59 * time.Second}, get("a"))
				assert.Equal(t, result{Value: "2"}, get("b"))
				time.Sleep(time.Second)
				assert.Equal(t, result{Value: "3"}, get("a"), "reading a value does not make it younger")
				cache.Forget("a")
				assert.Equal(t, result{Value: "4"}, get("a"))

				time.Sleep(time.Minute)
				outcome = fake.ErrDown
				stale := get("a")
				assert.Equal(t, "4", stale.Value)
				assert.True(t, stale.Degraded)
			})
		})
	}
}

func TestFreshForCannotExceedMaxAge(t *testing.T) {
	for _, cfg := range []fallback.CacheConfig{{FreshFor: -1}, {FreshFor: 2 * time.Hour}, {FreshFor: time.Minute, MaxAge: time.Second}} {
		_, err := fallback.NewCache[string, string](cfg)
		assert.Equal(t, []string{"Cache.FreshFor"}, fake.BadFields(err))
	}
}
