package seawallhttp_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/replica"
	"github.com/seawall-go/seawall/seawallhttp"
)

func withReplicas(t *testing.T, transport *seawallhttp.Transport, bases ...string) *seawallhttp.Transport {
	set, err := replica.NewSet(bases, replica.Config{})
	require.NoError(t, err)
	transport.Replicas = map[string]*replica.Set[string]{"search": set}
	return transport
}

func sayingWhere(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Host, r.RequestURI, strings.TrimRight(" "+r.Header.Get("Authorization"), " "))
}

func TestRequestsAvoidABadBaseURL(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		bad, good := on.serve(t, answering(http.StatusBadGateway)), on.serve(t, echoing)
		transport := withReplicas(t, good.through(pipelineOf(t, seawall.Defaults())), bad.url, good.url, "no URL")
		for range 100 {
			resp, body := fetch(t, transport, request(t.Context(), http.MethodPut, "http://search/", strings.NewReader("text")))
			require.Equal(t, http.StatusOK, resp.StatusCode)
			require.Contains(t, body, "text")
		}
		assert.Less(t, bad.hits.Load(), int64(25))
	})
}

func TestBaseURLJoinsTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			if to := r.URL.Query().Get("to"); to != "" {
				w.Header().Set("Location", to)
				w.WriteHeader(http.StatusFound)
			} else {
				sayingWhere(w, r)
			}
		})
		transport := withReplicas(t, s.through(patient(t)), "http://a.test:81/v%2F1/")
		transport.Prepare = func(req *http.Request) error { req.Header.Set("Authorization", "for "+req.URL.Host); return nil }
		for url, want := range map[string]string{
			"http://search/x%2Fy?q=1":                "a.test:81/v%2F1/x%2Fy?q=1 for a.test:81",
			"https://SEARCH":                         "a.test:81/v%2F1 for a.test:81",
			"http://other.test/x":                    "other.test/x for other.test",
			"http://search/d/x?to=y":                 "a.test:81/v%2F1/d/y for a.test:81",
			"http://search/x?to=/v%252F1/y":          "a.test:81/v%2F1/y for a.test:81",
			"http://search/x?to=http://other.test/y": "other.test/y",
		} {
			req := get(t, url)
			_, body := fetch(t, transport, req)
			assert.Equal(t, want, body, url)
			assert.Equal(t, url, req.URL.String())
		}
		req := get(t, "http://search/")
		req.Host = "chosen.test"
		_, body := fetch(t, transport, req)
		assert.Equal(t, "chosen.test/v%2F1/ for a.test:81", body)
	})
}

func TestBadBaseURLIsNamedWithoutItsText(t *testing.T) {
	for _, base := range []string{"a.test", "app:hunter2@a.test:80", "http://app:hunter2@a.test", "http://a.test?key=hunter2", "http://hunter2 "} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, sayingWhere)
			_, err := withReplicas(t, s.through(patient(t)), base).RoundTrip(post(t, "http://search/")) //nolint:bodyclose // It fails.
			require.ErrorContains(t, err, `a member of Replicas["search"] is not a base URL`)
			assert.NotContains(t, err.Error(), "hunter2")
			assert.Zero(t, s.hits.Load())
		})
	}
}

func TestPostMovesToAnotherBaseURLOnlyIfUnsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); r.Host == "failing.test" {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		dial := s.base.DialContext
		s.base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address == "gone.test:80" {
				return nil, net.ErrClosed
			}
			return dial(ctx, network, address)
		}
		transport := withReplicas(t, s.through(patient(t)), "http://gone.test", "http://failing.test", "http://good.test")
		statuses := map[int]int{}
		for range 30 {
			statuses[statusOf(t, transport, post(t, "http://search/"))]++
		}
		assert.Positive(t, statuses[http.StatusInternalServerError])
		assert.EqualValues(t, 30, s.hits.Load())
	})
}

func TestHedgedRequestGoesToAnotherBaseURL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Host == "hung.test" {
				hanging(w, r)
			}
			sayingWhere(w, r)
		})
		transport := withReplicas(t, s.through(patient(t, hedging)), "http://hung.test", "http://good.test")
		transport.Hedge = true
		start := time.Now()
		for range 4 {
			_, body := fetch(t, transport, get(t, "http://search/"))
			assert.Equal(t, "good.test/", body)
		}
		assert.LessOrEqual(t, time.Since(start), 200*time.Millisecond)
	})
}

// underOneName gives the sites to one dial after another, as a name server that rotates its answers does.
func underOneName(sites ...*site) (base *http.Transport, url string) {
	base = sites[0].base
	var dials atomic.Int64
	base.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		_, address, _ := strings.Cut(sites[int(dials.Add(1)-1)%len(sites)].url, "://")
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	scheme, _, _ := strings.Cut(sites[0].url, "://")
	return base, scheme + "://example.com/" // The name in httptest's certificate.
}

func TestRetryReachesAnotherAddressOfTheSameName(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		for _, body := range []string{"", "text"} {
			bad, good := on.serve(t, answering(http.StatusInternalServerError)), on.serve(t, echoing)
			base, url := underOneName(bad, good)
			transport := seawallhttp.NewTransport(base, patient(t))
			for range 5 {
				resp, echoed := fetch(t, transport, request(t.Context(), http.MethodPut, url, strings.NewReader(body)))
				assert.Equal(t, http.StatusOK, resp.StatusCode)
				assert.Contains(t, echoed, body)
			}
			assert.Less(t, bad.hits.Load(), int64(3))
		}
	})
}

func TestPostsLeaveAFailingAddressAndNoneIsRepeated(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, on protocol) {
		bad, good := on.serve(t, answering(http.StatusInternalServerError)), on.serve(t, echoing)
		base, url := underOneName(bad, good)
		transport := seawallhttp.NewTransport(base, patient(t))
		for range 10 {
			statusOf(t, transport, post(t, url))
		}
		assert.LessOrEqual(t, bad.hits.Load(), int64(3))
		assert.EqualValues(t, 10, bad.hits.Load()+good.hits.Load())
	})
}

func TestFewConnectionsAreGivenUp(t *testing.T) {
	for status, want := range map[int]int64{http.StatusInternalServerError: 9, http.StatusTooManyRequests: 1, http.StatusNotFound: 1} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, answering(status))
			dial := s.base.DialContext
			s.base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
				s.conns.Add(1)
				return dial(ctx, network, address)
			}
			transport := s.through(pipelineOf(t, seawall.Config{}))
			for range 100 {
				assert.Equal(t, status, statusOf(t, transport, get(t, s.url)))
				synctest.Wait()
			}
			assert.Equal(t, want, s.conns.Load(), status)
		})
	}
}

// pointingTo sends each request on to the next Location, and then says where it is.
func pointingTo(status int, locations ...string) http.HandlerFunc {
	var handlers []http.HandlerFunc
	for _, to := range locations {
		handlers = append(handlers, answering(status, "Location", to))
	}
	return inTurn(append(handlers, sayingWhere)...)
}

func TestRedirectEndsWhereItWouldWithoutASet(t *testing.T) {
	locations := []string{
		"y", "./y/", "..", "../y", "../v1/y", "../../api/v1/y", "../../../../y", "v1/", "?q=1", "#part", "y%2Fz?q=%2F",
		"/", "/y", "/api/v1", "/api/v1/", "/api/v1?q=1", "/api/v1/y", "/api/v1/api/v1/y", "/api/v10/y", "/api/v1//other.test/y", "/.//other.test/y",
		"/api%2Fv1/y", "//other.test/y", "http://other.test/api/v1/y",
	}
	synctest.Test(t, func(t *testing.T) {
		var handler atomic.Value
		s := inMemory(t, func(w http.ResponseWriter, r *http.Request) { handler.Load().(http.HandlerFunc)(w, r) })
		transport := withReplicas(t, s.through(patient(t)), "http://a.test/api/v1")
		for _, path := range []string{"", "/x", "/d/x"} {
			for i, first := range locations {
				for _, then := range [][]string{nil, {"z"}, {locations[(i+7)%len(locations)]}} {
					chain := append([]string{first}, then...)
					handler.Store(pointingTo(http.StatusFound, chain...))
					_, want := fetch(t, s.base, get(t, "http://a.test/api/v1"+path))
					handler.Store(pointingTo(http.StatusFound, chain...))
					_, got := fetch(t, transport, get(t, "http://search"+path))
					assert.Equal(t, want, got, "from %q by %q", path, chain)
				}
			}
		}
	})
}

func TestRedirectTakesThePrefixOfTheNextMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			if dir, old := strings.CutSuffix(r.URL.Path, "/old"); old {
				http.Redirect(w, r, dir+"/new", http.StatusFound)
			} else {
				sayingWhere(w, r)
			}
		})
		transport := withReplicas(t, s.through(patient(t)), "http://a.test/v1", "http://b.test/%7eb/v1", "http://c.test")
		for range 30 {
			_, body := fetch(t, transport, get(t, "http://search/old"))
			assert.Contains(t, []string{"a.test/v1/new", "b.test/%7eb/v1/new", "c.test/new"}, body)
		}
	})
}

func TestRedirectToTheSetsNameGetsThePrefixOnce(t *testing.T) {
	for from, location := range map[string]string{"http://other.test/": "http://search/y", "http://search/": "http://search/v1/y"} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, pointingTo(http.StatusFound, location))
			_, body := fetch(t, withReplicas(t, s.through(patient(t)), "http://a.test/v1"), get(t, from))
			assert.Equal(t, "a.test/v1/y", body, from)
		})
	}
}

// A proxy passes it on to a client that does not know the Set's name.
func TestLocationWithNoHostGainsNone(t *testing.T) {
	for _, location := range []string{"/v1", "/v1?q=1", "/v1//other.test/y", "/.//other.test/y"} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, pointingTo(http.StatusCreated, location))
			resp, _ := fetch(t, withReplicas(t, s.through(patient(t)), "http://a.test/v1"), post(t, "http://search/items"))
			assert.NotRegexp(t, "^//|search", resp.Header.Get("Location"), location)
		})
	}
}

func TestLocationCanBeFollowedByHand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, pointingTo(http.StatusCreated, "/v1/items/7"))
		transport := withReplicas(t, s.through(patient(t)), "http://a.test/v1")
		resp, _ := fetch(t, transport, post(t, "http://search/items"))
		created, err := resp.Location()
		require.NoError(t, err)
		_, body := fetch(t, transport, get(t, created.String()))
		assert.Equal(t, "a.test/v1/items/7", body)
	})
}

func TestRedirectToAMembersOwnURLKeepsTheCredentials(t *testing.T) {
	for member, locations := range map[string][]string{
		"http://a.test/v1": {"http://a.test/v1/y", "http://A.test:80/v1/y?q=1", "//a.test/v1", "http://a.test/y", "http://other.test/y"},
		"http://a.test":    {"http://a.test/y", "http://a.test", "http://a.test//other.test/y"},
	} {
		for _, location := range locations {
			synctest.Test(t, func(t *testing.T) {
				end := func(url string, through func(*site) http.RoundTripper) string {
					req := get(t, url)
					req.Header.Set("Authorization", "secret")
					_, body := fetch(t, through(inMemory(t, pointingTo(http.StatusFound, location))), req)
					return strings.Replace(body, "A.test:80", "a.test", 1)
				}
				want := end(member+"/x", func(s *site) http.RoundTripper { return s.base })
				got := end("http://search/x", func(s *site) http.RoundTripper { return withReplicas(t, s.through(patient(t)), member) })
				if !strings.Contains(location, "A.test") { // net/http minds the case.
					assert.Equal(t, want, got, location)
				}
				assert.Equal(t, location != "http://other.test/y", strings.HasSuffix(got, " secret"), location)
			})
		}
	}
}

func TestLocationOfAnotherOriginIsLeftAlone(t *testing.T) {
	for _, location := range []string{"https://a.test/v1/y", "http://a.test:81/v1/y", "http://b.test/v1/y", "http://a.test/files/7"} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, pointingTo(http.StatusCreated, location))
			resp, _ := fetch(t, withReplicas(t, s.through(patient(t)), "http://a.test/v1"), post(t, "http://search/items"))
			assert.Equal(t, location, resp.Header.Get("Location"))
		})
	}
}

func TestCookiesComeBackAsTheyWouldWithoutASet(t *testing.T) {
	scopes := []string{
		"", "; Path=/", "; Path=/api", "; Path=/api/", "; path = /api/v1", "; Path=/api/v1/", "; Path=/api/v1/d", "; Path=/api/v1/d/", "; Path=/api/v10", "; Path=/ap", "; Path=d",
		"; Domain=a.shop.test", "; domain=.SHOP.test; Path=/api/v1/d; HttpOnly", "; Domain=other.test", "; Domain=hop.test",
	}
	for _, scope := range scopes {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
				if strings.HasSuffix(r.URL.Path, "/login") {
					w.Header().Set("Set-Cookie", "path=/api/v1"+scope)
				}
				fmt.Fprint(w, r.Header.Get("Cookie"))
			})
			visit := func(transport http.RoundTripper, root string) (cookies []string) {
				jar, _ := cookiejar.New(nil)
				for _, path := range []string{"/login", "/x", "/d", "/d/x"} {
					resp, err := (&http.Client{Transport: transport, Jar: jar}).Get(root + path)
					require.NoError(t, err)
					body, _ := io.ReadAll(resp.Body)
					resp.Body.Close()
					cookies = append(cookies, string(body))
				}
				return cookies
			}
			const member = "http://a.shop.test/api/v1"
			assert.Equal(t, visit(s.base, member), visit(withReplicas(t, s.through(patient(t)), member), "http://search"), scope)
		})
	}
}

func TestGetThatOneMemberShedsGoesToAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Host == "full.test" {
				answering(http.StatusServiceUnavailable, seawallhttp.ShedHeader, "1", "Retry-After", "1")(w, r)
			}
		})
		transport := withReplicas(t, s.through(pipelineOf(t, seawall.Defaults())), "http://full.test", "http://a.test", "http://b.test")
		for range 3000 {
			start := time.Now()
			require.Equal(t, http.StatusOK, statusOf(t, transport, get(t, "http://search/")))
			require.Zero(t, time.Since(start))
			time.Sleep(10 * time.Millisecond)
		}
	})
}

func TestARequestThatIsTurnedAwayGetsItsCostBack(t *testing.T) {
	for _, url := range []string{"http://other.test/", "http://search/"} {
		synctest.Test(t, func(t *testing.T) {
			cfg := seawall.Defaults()
			cfg.RateLimit = &ratelimit.Config{Rate: 1, Burst: 10_000}
			p := pipelineOf(t, cfg)
			s := inMemory(t, inTurn(answering(http.StatusTooManyRequests), answering(http.StatusServiceUnavailable), sayingWhere))
			transport := withReplicas(t, s.through(p), "http://a.test", "http://b.test", "http://c.test")
			assert.Equal(t, http.StatusOK, statusOf(t, transport, request(ratelimit.WithCost(t.Context(), 4096), http.MethodGet, url, nil)))
			assert.EqualValues(t, 4098, p.RateLimiter().Snapshot().Spent)
		})
	}
}
