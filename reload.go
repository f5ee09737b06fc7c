package seawall

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A RefusedFile is a version of a settings file that changed nothing.
type RefusedFile struct {
	Path string
	Time time.Time
	Err  error
}

// SetRefusedFile is for whatever loads r's settings: the file at path was refused
// because of err, whose text the status page then shows. Nil withdraws that.
func (r *Registry) SetRefusedFile(path string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		delete(r.refused, path)
		return
	}
	if r.refused == nil {
		r.refused = make(map[string]RefusedFile)
	}
	r.refused[path] = RefusedFile{path, time.Now(), err}
}

// RefusedFiles returns each file whose latest version was refused, in the order of their paths.
func (r *Registry) RefusedFiles() []RefusedFile {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.refused), func(a, b RefusedFile) int { return strings.Compare(a.Path, b.Path) })
}

// sameSettings leaves out hooks, since functions cannot be compared.
func sameSettings(a, b Config) bool { return reflect.DeepEqual(a.withoutHooks(), b.withoutHooks()) }

func (c Config) withoutHooks() Config {
	c = c.clone()
	c.Classify, c.Gates, c.Observer = nil, nil, nil
	if c.Retry != nil {
		c.Retry.Backoff = nil
	}
	return c
}
