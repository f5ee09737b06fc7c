//go:build install

package install_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const (
	root = "github.com/seawall-go/seawall"
	// No go.mod names this version, so the release has to rewrite them.
	version = "v0.999.0"
)

var (
	firstProgram = regexp.MustCompile("(?s)```go\n(package main.*?)```.*?```text\n(.*?)```")
	notInRoot    = regexp.MustCompile(`grpc|redis|opentelemetry|prometheus|failsafe|gobreaker|resiliency|retryablehttp`)
)

func TestNewModuleInstallsEveryModule(t *testing.T) {
	repository := t.TempDir()
	run(t, "../..", nil, "git", "clone", "--quiet", "--no-tags", ".", repository)
	run(t, repository, nil, "git", "config", "user.name", "The seawall authors")
	run(t, repository, nil, "git", "config", "user.email", "authors@example.com")
	run(t, repository, nil, "make", "release", "VERSION="+version)

	contrib, err := filepath.Glob(filepath.Join(repository, "contrib", "*"))
	require.NoError(t, err)
	require.NotEmpty(t, contrib)
	for i, dir := range contrib {
		contrib[i] = path.Join("contrib", filepath.Base(dir))
	}
	// Other people's modules come from this machine's downloads where they can.
	others := "file://" + goEnv(t, "GOMODCACHE") + "/cache/download," + goEnv(t, "GOPROXY")

	t.Run("from git", func(t *testing.T) {
		install(t, repository, contrib, "GOPROXY="+others, "GOPRIVATE="+root, "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+root)
	})
	t.Run("from zips", func(t *testing.T) {
		proxy := t.TempDir()
		for _, dir := range append([]string{""}, contrib...) {
			publish(t, proxy, repository, dir)
		}
		install(t, repository, contrib, "GOPROXY=file://"+proxy+","+others, "GOPRIVATE=", "GONOSUMDB="+root)
	})
}

func install(t *testing.T, repository string, contrib []string, env ...string) {
	t.Helper()
	env = append(env, "GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOWORK=off")
	readme, err := os.ReadFile(filepath.Join(repository, "README.md"))
	require.NoError(t, err)
	program := firstProgram.FindSubmatch(readme)
	require.NotNil(t, program, "the README has no program followed by its output")

	newModule := func(get string) string {
		dir := t.TempDir()
		write(t, filepath.Join(dir, "main.go"), program[1])
		run(t, dir, env, "go", "mod", "init", "example.com/service")
		run(t, dir, env, "go", "get", get+"@"+version)
		return dir
	}
	dir := newModule(root)
	assert.Equal(t, string(program[2]), run(t, dir, env, "go", "run", "."))
	assert.NotRegexp(t, notInRoot, run(t, dir, env, "go", "mod", "graph"))

	for _, name := range contrib {
		adapter := path.Join(root, name)
		dir := newModule(adapter)
		write(t, filepath.Join(dir, "adapter.go"), fmt.Appendf(nil, "package main\n\nimport _ %q\n", adapter))
		assert.Equal(t, string(program[2]), run(t, dir, env, "go", "run", "."), name)
	}
}

// publish lays one module out as a proxy serves it.
func publish(t *testing.T, proxy, repository, dir string) {
	t.Helper()
	m := module.Version{Path: path.Join(root, dir), Version: version}
	var archive bytes.Buffer
	require.NoError(t, zip.CreateFromVCS(&archive, m, repository, path.Join(dir, version), dir))
	goMod, err := os.ReadFile(filepath.Join(repository, dir, "go.mod"))
	require.NoError(t, err)

	at := filepath.Join(proxy, m.Path, "@v")
	write(t, filepath.Join(at, "list"), []byte(version+"\n"))
	write(t, filepath.Join(at, version+".info"), fmt.Appendf(nil, `{"Version":%q}`, version))
	write(t, filepath.Join(at, version+".mod"), goMod)
	write(t, filepath.Join(at, version+".zip"), archive.Bytes())
}

func write(t *testing.T, name string, data []byte) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(t, os.WriteFile(name, data, 0o644))
}

func goEnv(t *testing.T, name string) string {
	t.Helper()
	return strings.TrimSpace(run(t, ".", nil, "go", "env", name))
}

func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", cmd, &stderr)
	return string(out)
}
