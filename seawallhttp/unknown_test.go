package seawallhttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

func keyed(req *http.Request) *http.Request {
	req.Header.Set("Idempotency-Key", "order-7")
	return req
}

// charging takes so long over a payment, and refuses copies of it meanwhile.
func charging(takes time.Duration) http.HandlerFunc {
	var begun, done atomic.Bool
	return func(w http.ResponseWriter, _ *http.Request) {
		if !begun.Swap(true) {
			time.Sleep(takes)
			done.Store(true)
		}
		if !done.Load() {
			w.WriteHeader(http.StatusConflict)
		}
	}
}

func TestKeyedPostThatMeetsItsFirstCopyGetsTheRealAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, charging(11*time.Second))
		resp, _ := fetch(t, s.through(pipelineOf(t, seawall.Defaults())), keyed(post(t, s.url)))
		assert.Equal(t, 200, resp.StatusCode)
	})
}

func TestKeyedPostWhoseFirstCopyGoesOnIsNeitherDeniedNorSentElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, charging(time.Minute))
		defer time.Sleep(time.Minute)
		client := &http.Client{Transport: s.through(pipelineOf(t, seawall.Defaults()))}
		_, err := seawall.DoOr(t.Context(), patient(t), func(ctx context.Context) (*http.Response, error) {
			return seawallhttp.Check(client.Do(keyed(post(t, s.url)).WithContext(ctx)))
		}, seawall.Failover(patient(t), func(context.Context) (*http.Response, error) {
			t.Error("a second provider was asked")
			return nil, nil
		}))
		require.ErrorIs(t, err, seawallhttp.ErrOutcomeUnknown)
		assert.ErrorContains(t, err, "409")
		assert.NotErrorAs(t, err, new(*seawallhttp.ResponseError))
		assert.NotEqual(t, policy.Denied, policy.Judge(t.Context(), err).Outcome)
		assert.EqualValues(t, 3, s.hits.Load())
	})
}

func TestRefusalOfAResendIsFinalOnlyIfNoFirstCopyCanExplainIt(t *testing.T) {
	for _, c := range []struct {
		method  string
		key     bool
		first   http.HandlerFunc
		then    int
		unknown bool
	}{
		{"DELETE", false, hanging, 404, true},
		{"DELETE", false, answering(504), 410, true},
		{"PUT", false, resetting, 412, true},
		{"PUT", false, answering(502), 409, true},
		{"POST", true, hanging, 401, true},
		{"POST", true, hanging, 429, true},
		{"POST", true, hanging, 402, false},
		{"POST", true, answering(429), 409, false},
		{"POST", true, answering(409), 409, false},
		{"DELETE", false, answering(429), 404, false},
		{"PUT", false, hanging, 404, false},
		{"PUT", false, hanging, 400, false},
		{"GET", false, hanging, 404, false},
		{"GET", false, hanging, 412, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, p := inMemory(t, inTurn(c.first, answering(c.then))), patient(t, attemptsOf(time.Second))
			req := request(t.Context(), c.method, s.url, nil)
			if c.key {
				req = keyed(req)
			}
			_, err := seawallhttp.Check(s.through(p).RoundTrip(req))
			assert.Equal(t, c.unknown, errors.Is(err, seawallhttp.ErrOutcomeUnknown), "%+v: %v", c, err)
			failed, isAnswer := errors.AsType[*seawallhttp.ResponseError](err)
			assert.Equal(t, !c.unknown, isAnswer && failed.StatusCode == c.then, "%+v: %v", c, err)
			assert.Zero(t, inFlight(p))
		})
	}
}

func TestDeleteWhoseFirstAttemptGotNoConnectionHasItsRealAnswer(t *testing.T) {
	s := http1.serve(t, answering(404))
	s.failDials(func(dial int64) bool { return dial == 1 })
	assert.Equal(t, 404, statusOf(t, s.through(patient(t)), request(t.Context(), "DELETE", s.url, nil)))
}

func TestKeyedPostThatNetHTTPResentIsNotDenied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, inTurn(answering(200), resetting, answering(409), answering(201)))
		fetch(t, s.base, get(t, s.url))
		synctest.Wait()
		resp, _ := fetch(t, s.through(patient(t)), keyed(post(t, s.url)))
		assert.Equal(t, 201, resp.StatusCode)
		assert.Equal(t, 2, seawallhttp.Attempts(resp))
	})
}

func TestHedgeThatMeetsItsFirstCopyDoesNotWin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, charging(time.Second))
		transport := s.through(patient(t, hedging))
		transport.Hedge = true
		assert.Equal(t, 200, statusOf(t, transport, seawallhttp.Idempotent(keyed(post(t, s.url)))))
	})
}

func TestClassifyCanCallADeletesNotFoundASuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, inTurn(resetting, answering(404)))
		transport := s.through(patient(t))
		transport.Classify = func(resp *http.Response, err error) error {
			if err == nil && resp.StatusCode == http.StatusNotFound && resp.Request.Method == http.MethodDelete {
				return nil
			}
			return seawallhttp.Classify(resp, err)
		}
		assert.Equal(t, 404, statusOf(t, transport, request(t.Context(), "DELETE", s.url, nil)))
	})
}

func TestAttemptsSaysHowManyAResponseTook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, inTurn(answering(200), answering(502), answering(200), answering(502)))
		for _, want := range []int{1, 2, 3} {
			resp, err := (&http.Client{Transport: s.through(patient(t)), Timeout: time.Minute}).Get(s.url)
			require.NoError(t, err)
			assert.Equal(t, want, seawallhttp.Attempts(resp))
			resp.Body.Close()
		}
		resp, _ := fetch(t, s.base, get(t, s.url))
		assert.Equal(t, 1, seawallhttp.Attempts(resp))
	})
}

func TestWriteThatArrivedIsNotRepeatedFurtherOut(t *testing.T) {
	begun := func(then http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			flush(w, "half")
			then(w, r)
		}
	}
	for name, c := range map[string]struct {
		handler       http.HandlerFunc
		client, outer time.Duration
		want          error
	}{
		"Client.Timeout":             {hanging, time.Second, 0, context.DeadlineExceeded},
		"Client.Timeout in the body": {begun(hanging), time.Second, 0, context.DeadlineExceeded},
		"outer timeout in the body":  {begun(hanging), 0, time.Second, context.DeadlineExceeded},
		"stalled body":               {begun(hanging), 0, 0, seawallhttp.ErrStalled},
		"cut body":                   {begun(resetting), 0, 0, io.ErrUnexpectedEOF},
	} {
		for _, method := range []string{"POST", "GET"} {
			synctest.Test(t, func(t *testing.T) {
				s := inMemory(t, c.handler)
				transport := s.through(patient(t))
				transport.StallTimeout = 5 * time.Second
				// A wrapper that is slow to return lets the client see its own timer first.
				client := &http.Client{Timeout: c.client, Transport: stub(func(req *http.Request) (*http.Response, error) {
					defer time.Sleep(time.Millisecond)
					return transport.RoundTrip(req)
				})}
				_, err := seawall.DoOr(t.Context(), patient(t, attemptsOf(c.outer)), func(ctx context.Context) ([]byte, error) {
					resp, err := client.Do(request(ctx, method, s.url, nil))
					if err != nil {
						return nil, err
					}
					defer resp.Body.Close()
					return io.ReadAll(resp.Body)
				}, seawall.Failover(patient(t), func(context.Context) ([]byte, error) { return nil, nil }))
				if method == "GET" {
					assert.NoError(t, err, name)
					assert.EqualValues(t, 3, s.hits.Load(), name)
					return
				}
				assert.ErrorIs(t, err, c.want, name)
				assert.ErrorIs(t, err, seawall.ErrMaybeSent, name)
				assert.EqualValues(t, 1, s.hits.Load(), name)
			})
		}
	}
}

func TestKeyedPostThatWasSentOnceHasItsRealAnswer(t *testing.T) {
	t.Run("after another call's 500", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, inTurn(answering(500), answering(403)))
			transport := s.through(patient(t))
			fetch(t, transport, post(t, s.url))
			synctest.Wait()
			assert.Equal(t, 403, statusOf(t, transport, keyed(post(t, s.url))))
			assert.EqualValues(t, 2, s.hits.Load())
		})
	})
	t.Run("after the base fetched a token", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s, tokens := inMemory(t, answering(403)), inMemory(t, answering(200))
			transport := seawallhttp.NewTransport(stub(func(req *http.Request) (*http.Response, error) {
				fetch(t, tokens.base, request(req.Context(), "GET", tokens.url, nil))
				return s.base.RoundTrip(req)
			}), patient(t))
			assert.Equal(t, 403, statusOf(t, transport, keyed(post(t, s.url))))
		})
	})
}

func TestRequestsThatPrepareMakesAreNotTakenForTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, tokens := inMemory(t, answering(201)), inMemory(t, answering(200, "Connection", "close"))
		transport := s.through(patient(t))
		transport.Prepare = func(req *http.Request) error {
			for range 4 { // A chain of credentials, each from a new connection.
				fetch(t, tokens.base, request(req.Context(), "GET", tokens.url, nil))
			}
			return nil
		}
		assert.Equal(t, 201, statusOf(t, transport, post(t, s.url)))
	})
}

func TestWriteWhoseRedirectIsNotFollowedIsNotRepeatedFurtherOut(t *testing.T) {
	for method, want := range map[string]int{"POST": 1, "GET": 3} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, answering(303, "Location", "/again"))
			client, calls := &http.Client{Transport: s.through(patient(t))}, 0
			err := patient(t).Run(t.Context(), func(ctx context.Context) error {
				calls++
				_, err := seawallhttp.Check(client.Do(request(ctx, method, s.url, nil)))
				return err
			})
			require.ErrorContains(t, err, "stopped after 10 redirects")
			assert.Equal(t, want, calls, method)
		})
	}
}

func TestPostThatSucceededIsNotRepeatedWhenALaterStepFails(t *testing.T) {
	for name, c := range map[string]struct {
		mark func(*http.Request) *http.Request
		hits int64
	}{"plain": {func(req *http.Request) *http.Request { return req }, 1}, "keyed": {keyed, 1}, "idempotent": {seawallhttp.Idempotent, 3}} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, answering(201))
			transport := s.through(patient(t))
			_, err := seawall.DoOr(t.Context(), patient(t), func(ctx context.Context) (string, error) {
				fetch(t, transport, c.mark(post(t, s.url).WithContext(ctx)))
				return "", errors.New("cannot save the receipt")
			}, fallback.Value("queued"))
			assert.Equal(t, c.hits, s.hits.Load(), name)
			assert.Equal(t, c.hits == 1, errors.Is(err, seawall.ErrMaybeSent), "%s: %v", name, err)
		})
	}
}

func TestPostThatNeverLeftIsRetriedFurtherOut(t *testing.T) {
	for _, mark := range []func(*http.Request) *http.Request{seawallhttp.AtMostOnce, keyed} {
		s := http1.serve(t, answering(201))
		s.failDials(func(dial int64) bool { return dial == 1 })
		transport := s.through(pipelineOf(t, seawall.Config{}))
		require.NoError(t, patient(t).Run(t.Context(), func(ctx context.Context) error {
			resp, err := transport.RoundTrip(mark(post(t, s.url).WithContext(ctx)))
			if err != nil {
				return err
			}
			return resp.Body.Close()
		}))
		assert.EqualValues(t, 1, s.hits.Load())
	}
}

func TestPipelineFurtherOutNeverTakesAKeyedWritesConflictForTheAnswer(t *testing.T) {
	for name, first := range map[string]http.HandlerFunc{"timeout": hanging, "reset": resetting, "504": answering(504)} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, inTurn(first, answering(409)))
			client := &http.Client{Transport: s.through(pipelineOf(t, seawall.Config{}))}
			_, err := seawall.Do(t.Context(), patient(t, attemptsOf(time.Second)), func(ctx context.Context) (*http.Response, error) {
				return seawallhttp.Check(client.Do(keyed(post(t, s.url)).WithContext(ctx)))
			})
			assert.ErrorIs(t, err, seawallhttp.ErrOutcomeUnknown, name)
			assert.ErrorIs(t, err, seawall.ErrMaybeSent, name)
			assert.EqualValues(t, 1, s.hits.Load(), name)
		})
	}
}

func TestPutWhoseOutcomeIsUnknownGetsNoFallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, inTurn(resetting, answering(412)))
		_, err := seawall.DoOr(t.Context(), patient(t), func(ctx context.Context) (string, error) {
			_, err := s.through(patient(t)).RoundTrip(request(ctx, "PUT", s.url, nil))
			return "", errors.New(err.Error()) // As an SDK that keeps only the text does.
		}, fallback.Value("queued"))
		require.ErrorIs(t, err, seawall.ErrMaybeSent)
		assert.EqualValues(t, 2, s.hits.Load())
	})
}

func TestHedgeFurtherOutSendsNoSecondPost(t *testing.T) {
	for _, mark := range []func(*http.Request) *http.Request{seawallhttp.AtMostOnce, keyed} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, func(http.ResponseWriter, *http.Request) { time.Sleep(10 * time.Second) })
			transport := s.through(patient(t))
			resp, err := seawall.DoHedged(t.Context(), patient(t, hedging), func(ctx context.Context) (*http.Response, error) {
				time.Sleep(5 * time.Second) // The hedge starts before either has written.
				return transport.RoundTrip(mark(post(t, s.url).WithContext(ctx)))
			})
			require.NoError(t, err)
			assert.Equal(t, 200, resp.StatusCode)
			assert.EqualValues(t, 1, s.hits.Load())
		})
	}
}
