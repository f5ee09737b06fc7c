//go:build install

package install_test

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// No go.mod names this version, so the release has to rewrite them.
const version = "v0.999.0"

// released has the commits whose examples users have copied, and how many programs each has.
var released = map[string]int{
	"ca9b79a3cf9760f607029fe9fe1fca3ddb5cc56c": 21,
	"a42d1934b0d4cbccf11083f281236125d31a3281": 27,
}

var (
	firstProgram = regexp.MustCompile("(?s)```go\n(package main.*?)```.*?```text\n(.*?)```")
	notInRoot    = regexp.MustCompile(`grpc|connectrpc|redis|opentelemetry|prometheus|failsafe|gobreaker|resiliency|retryablehttp`)
)

func TestEveryModuleInstallsFromACommit(t *testing.T) {
	r := newRepository(t)
	commit := r.head(t)
	newest := r.commit(t)
	git := r.fromGit(t)

	t.Run("together", func(t *testing.T) {
		user := r.newReader(t, git, r.contrib...)
		user.get(t, commit, append(r.contrib, root)...)
		user.check(t, commit[:12])
		for _, command := range []string{"list -m all", "mod download", "mod verify", "mod vendor"} {
			user.run(t, "go", strings.Fields(command)...)
		}
	})
	for _, adapter := range r.contrib {
		t.Run("the root, then "+path.Base(adapter), func(t *testing.T) {
			user := r.newReader(t, git, adapter)
			user.get(t, "latest", root)
			user.get(t, "latest", adapter)
			user.check(t, newest[:12])
		})
	}
	t.Run("by go mod tidy", func(t *testing.T) {
		user := r.newReader(t, git, r.contrib...)
		user.run(t, "go", "mod", "tidy")
		user.check(t, newest[:12])
	})
}

func TestEveryModuleInstallsFromARelease(t *testing.T) {
	r := newRepository(t)
	r.run(t, "make", "release", "VERSION="+version)
	later := r.commit(t)
	git := r.fromGit(t)

	for name, from := range map[string]source{"git": git, "zips": r.fromZips(t, version)} {
		t.Run("the root from "+name, func(t *testing.T) {
			user := r.newReader(t, from)
			user.get(t, version, root)
			user.check(t, version)
			assert.NotRegexp(t, notInRoot, user.run(t, "go", "mod", "graph"))
		})
		for _, adapter := range r.contrib {
			t.Run(path.Base(adapter)+" from "+name, func(t *testing.T) {
				user := r.newReader(t, from, adapter)
				user.get(t, version, adapter)
				user.check(t, version)
				if path.Base(adapter) == "seawallconnect" {
					assert.NotContains(t, user.run(t, "go", "mod", "graph"), "google.golang.org/grpc@")
				}
			})
		}
	}
	t.Run("then a later commit, and back", func(t *testing.T) {
		user := r.newReader(t, git, r.contrib...)
		user.get(t, version, r.contrib...)
		user.get(t, later, root+"/...")
		user.check(t, later[:12])
		user.get(t, version, root+"/...")
		user.check(t, version)
	})
	t.Run("a later commit does not fall back on the released root", func(t *testing.T) {
		_, err := git.newService(t).try(t, "go", "get", r.contrib[0]+"@"+later)
		assert.ErrorContains(t, err, root+"@v0.0.0-00010101000000-000000000000")
	})
}

func TestReleasedExamplesBuildUnchanged(t *testing.T) {
	for commit, programs := range released {
		t.Run(commit[:7], func(t *testing.T) {
			if _, err := checkout.try(t, "git", "cat-file", "-e", commit); err != nil {
				t.Skipf("this checkout's history lacks commit %.7s; if it is shallow, run: git fetch --unshallow", commit)
			}
			r := newRepository(t)
			user := r.fromGit(t).newService(t)
			for _, name := range strings.Fields(checkout.run(t, "git", "ls-tree", "-r", "--name-only", commit, "examples")) {
				// Their go.mod files point into the checkout, and a test imports an internal package.
				if base := path.Base(name); base != "go.mod" && base != "go.sum" && !strings.HasSuffix(base, "_test.go") {
					user.write(t, name, checkout.run(t, "git", "show", commit+":"+name))
				}
			}
			user.get(t, r.head(t), append(r.contrib, root)...)
			user.run(t, "go", "get", "./...")
			user.run(t, "go", "build", "./...")
			assert.Len(t, strings.Fields(user.run(t, "go", "list", "./...")), programs, "programs")
		})
	}
}

// A reader is a service that holds the README's program, and imports some adapters.
type reader struct {
	service
	modules []string
	output  string
}

func (r repository) newReader(t *testing.T, from source, adapters ...string) reader {
	t.Helper()
	program := firstProgram.FindStringSubmatch(r.run(t, "git", "show", "HEAD:README.md"))
	require.NotNil(t, program, "the README has no program followed by its output")
	user := from.newService(t)
	user.write(t, "main.go", program[1])
	for _, adapter := range adapters {
		user.write(t, path.Base(adapter)+".go", fmt.Sprintf("package main\n\nimport _ %q\n", adapter))
	}
	return reader{service: user, modules: slices.Concat(adapters, []string{root}), output: program[2]}
}

// check runs the program, with a version of each module that ends as given.
func (r reader) check(t *testing.T, ending string) {
	t.Helper()
	assert.Equal(t, r.output, r.run(t, "go", "run", "."))
	r.run(t, "go", "mod", "tidy")
	for _, name := range r.modules {
		assert.Regexp(t, regexp.QuoteMeta(ending)+"$", r.line(t, "go", "list", "-m", name))
	}
}
