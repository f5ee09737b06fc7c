package seawallprom_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("SEAWALL_REQUIRE_TOOLS") == "" {
		t.Skip("promtool is not on PATH")
	}
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	promtool(t, scrape(t, withEverything(t)), "check", "metrics")
}

func TestPromtoolAcceptsTheRules(t *testing.T) {
	promtool(t, "", "check", "rules", "--lint-fatal", "alerts.yml")
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, "", "test", "rules", "testdata/alerts_test.yml")
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(text)
}

func TestEveryAlertHasATest(t *testing.T) {
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "alerts.yml"), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		assert.Contains(t, read(t, "testdata/alerts_test.yml"), "- alertname: "+alert[1]+"\n")
	}
}

func TestManualHasEveryMetricAndAlert(t *testing.T) {
	manual, text := read(t, "../../docs/metrics.md"), scrape(t, withEverything(t))+read(t, "alerts.yml")
	names := regexp.MustCompile(`(?:# TYPE seawall_|alert: )(\w+)`).FindAllStringSubmatch(text, -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.Contains(t, manual, "| `"+name[1]+"` |")
	}
}

// The rules' own tests make their series up, so they cannot see a renamed metric.
func TestRulesUseOnlySeriesThatExist(t *testing.T) {
	page := scrape(t, withEverything(t))
	selectors := regexp.MustCompile(`(seawall_\w+)(?:\{(\w+)=~?"([^"]+)"\})?`).FindAllStringSubmatch(read(t, "alerts.yml"), -1)
	require.NotEmpty(t, selectors)
	for _, s := range selectors {
		name, label, values := s[1], s[2], s[3]
		assert.Contains(t, page, "# TYPE "+name+" ")
		for value := range strings.FieldsFuncSeq(values, func(r rune) bool { return r == '|' }) {
			assert.Regexp(t, name+`\{.*\b`+label+`="`+value+`"`, page)
		}
	}
}
