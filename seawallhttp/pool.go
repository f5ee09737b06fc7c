package seawallhttp

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/check"
)

const (
	defaultMaxPipelines = 10_000
	mostPipelines       = 100_000
	// Together these fit in a Pipeline's name.
	longestPoolName = 200
	longestKey      = 300
)

// PoolConfig says how a [Pool] tells requests apart, and how many Pipelines it keeps.
type PoolConfig struct {
	// Key names the host or route of a request, in at most 300 bytes; the rest is
	// cut. It becomes part of a Pipeline's name, so it must hold no secret. The
	// default is the URL's host and port, in lower case.
	Key func(*http.Request) string
	// MaxPipelines is how many are kept. Past it, the one that has gone unused
	// for longest is forgotten. The default is 10,000.
	MaxPipelines int
	// Registry, if set, lists each Pipeline for as long as it is kept, unless the
	// Registry is full or already has that name.
	Registry *seawall.Registry
}

// A Pool makes a Pipeline for each host or route, so that one bad host does not
// stop the others. Set [Transport.Route] to its For method. It is safe for
// concurrent use.
type Pool struct {
	name     string
	cfg      PoolConfig
	updating sync.Mutex

	mu   sync.Mutex
	each seawall.Config
	kept *simplelru.LRU[string, *seawall.Pipeline]
}

// NewPool returns a Pool whose Pipelines have the settings each and are named
// "name/key", or an error that names each bad setting.
func NewPool(name string, each seawall.Config, cfg PoolConfig) (*Pool, error) {
	var problems check.Problems
	problems.Count("MaxPipelines", cfg.MaxPipelines, mostPipelines)
	if len(name) > longestPoolName {
		problems.Add("The name", "has %d bytes; use at most %d", len(name), longestPoolName)
	}
	each, err := checked(name, each)
	if err = errors.Join(err, problems.Err()); err != nil {
		return nil, err
	}
	if cfg.Key == nil {
		cfg.Key = func(req *http.Request) string { return strings.ToLower(req.URL.Host) }
	}
	p := &Pool{name: name, cfg: cfg, each: each}
	p.kept, err = simplelru.NewLRU(cmp.Or(cfg.MaxPipelines, defaultMaxPipelines), p.unregister)
	return p, err
}

// checked returns a copy of cfg that is known to make a Pipeline.
func checked(name string, cfg seawall.Config) (seawall.Config, error) {
	trial, err := seawall.New(name, cfg)
	if err != nil {
		return cfg, err
	}
	return trial.Config(), nil
}

// For returns the Pipeline for req's key, and makes it if need be.
func (p *Pool) For(req *http.Request) *seawall.Pipeline {
	if p.cfg.Key == nil {
		panic(check.NotMade("Pool", "seawallhttp.NewPool"))
	}
	key := p.cfg.Key(req)
	key = key[:min(len(key), longestKey)]

	p.mu.Lock()
	defer p.mu.Unlock()
	pipeline, ok := p.kept.Get(key)
	if ok {
		return pipeline
	}
	pipeline, _ = seawall.New(p.name+"/"+strings.ToValidUTF8(key, "?"), p.each) // Both were checked.
	p.kept.Add(strings.Clone(key), pipeline)
	if p.cfg.Registry != nil {
		_ = p.cfg.Registry.Add(pipeline) // Unlisted, it guards its requests all the same.
	}
	return pipeline
}

// Update replaces the settings of every Pipeline, present and future, as
// [seawall.Pipeline.Update] does. After an error nothing has changed.
func (p *Pool) Update(each seawall.Config) error {
	each, err := checked(p.name, each)
	if err != nil {
		return err
	}
	p.updating.Lock()
	defer p.updating.Unlock()
	p.mu.Lock()
	p.each = each
	kept := p.kept.Values()
	p.mu.Unlock() // Observers hear of each update, and may send requests.
	for _, pipeline := range kept {
		err = errors.Join(err, pipeline.Update(each))
	}
	return err
}

func (p *Pool) unregister(_ string, pipeline *seawall.Pipeline) {
	if p.cfg.Registry == nil {
		return
	}
	if listed, _ := p.cfg.Registry.Get(pipeline.Name()); listed == pipeline {
		p.cfg.Registry.Remove(pipeline.Name())
	}
}
