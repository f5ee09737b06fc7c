//go:build install

package install_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const root = "github.com/seawall-go/seawall"

// A shell runs programs in one directory.
type shell struct {
	dir string
	env []string
}

func (s shell) try(t *testing.T, name string, args ...string) (string, error) {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, append(os.Environ(), s.env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(out), nil
}

func (s shell) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := s.try(t, name, args...)
	require.NoError(t, err)
	return out
}

func (s shell) line(t *testing.T, name string, args ...string) string {
	t.Helper()
	return strings.TrimSpace(s.run(t, name, args...))
}

func (s shell) write(t *testing.T, name, text string) {
	t.Helper()
	name = filepath.Join(s.dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(t, os.WriteFile(name, []byte(text), 0o644))
}

var checkout = shell{dir: "../.."}

// A repository stands in for the public one. It has the files of the checkout's last
// commit and none of its history, since go get cannot fetch from a shallow clone.
type repository struct {
	shell
	// contrib is the import path of each contrib module.
	contrib []string
}

func newRepository(t *testing.T) repository {
	t.Helper()
	r := repository{shell: shell{dir: t.TempDir()}}
	archive := filepath.Join(t.TempDir(), "head.tar")
	checkout.run(t, "git", "archive", "--output", archive, "HEAD")
	r.run(t, "tar", "-xf", archive)
	r.run(t, "git", "init", "--quiet", "--initial-branch", "main")
	r.run(t, "git", "config", "user.name", "The seawall authors")
	r.run(t, "git", "config", "user.email", "authors@example.com")
	r.run(t, "git", "add", "--force", ".")
	r.commit(t)
	for _, goMod := range strings.Fields(r.run(t, "git", "ls-files", "contrib/*/go.mod")) {
		r.contrib = append(r.contrib, path.Join(root, path.Dir(goMod)))
	}
	require.NotEmpty(t, r.contrib)
	return r
}

func (r repository) head(t *testing.T) string {
	t.Helper()
	return r.line(t, "git", "rev-parse", "HEAD")
}

func (r repository) commit(t *testing.T) string {
	t.Helper()
	r.run(t, "git", "commit", "--quiet", "--allow-empty", "--message", "Change something")
	return r.head(t)
}

// A source is the environment of a user who gets our modules in one way.
type source []string

// newSource has an empty module cache. Other people's modules come from this
// machine's downloads where they can.
func (r repository) newSource(t *testing.T, proxy string, env ...string) source {
	t.Helper()
	others := "file://" + r.line(t, "go", "env", "GOMODCACHE") + "/cache/download," + r.line(t, "go", "env", "GOPROXY")
	return append(env, "GOPROXY="+proxy+others, "GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOWORK=off",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+r.dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+root)
}

func (r repository) fromGit(t *testing.T) source {
	t.Helper()
	return r.newSource(t, "", "GOPRIVATE="+root, "GONOPROXY=", "GONOSUMDB=")
}

// fromZips lays a release out as a proxy serves it.
func (r repository) fromZips(t *testing.T, version string) source {
	t.Helper()
	proxy := shell{dir: t.TempDir()}
	for _, name := range append([]string{root}, r.contrib...) {
		dir := strings.TrimPrefix(strings.TrimPrefix(name, root), "/")
		tag := path.Join(dir, version)
		var archive bytes.Buffer
		require.NoError(t, zip.CreateFromVCS(&archive, module.Version{Path: name, Version: version}, r.dir, tag, dir))

		at := name + "/@v/"
		proxy.write(t, at+"list", version+"\n")
		proxy.write(t, at+version+".info", fmt.Sprintf(`{"Version":%q}`, version))
		proxy.write(t, at+version+".mod", r.run(t, "git", "show", tag+":"+path.Join(dir, "go.mod")))
		proxy.write(t, at+version+".zip", archive.String())
	}
	return r.newSource(t, "file://"+proxy.dir+",", "GOPRIVATE=", "GONOPROXY=", "GONOSUMDB="+root)
}

// A service is a user's new module.
type service struct{ shell }

func (s source) newService(t *testing.T) service {
	t.Helper()
	user := service{shell{dir: t.TempDir(), env: s}}
	user.run(t, "go", "mod", "init", "example.com/service")
	return user
}

// get is one "go get" of some modules, all at one version.
func (s service) get(t *testing.T, version string, modules ...string) {
	t.Helper()
	args := []string{"get"}
	for _, name := range modules {
		args = append(args, name+"@"+version)
	}
	s.run(t, "go", args...)
}
