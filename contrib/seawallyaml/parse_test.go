package seawallyaml_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/chaos"
	"github.com/seawall-go/seawall/contrib/seawallyaml"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

const ms = time.Millisecond

func sample(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/every-key.yaml")
	require.NoError(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func parse(t *testing.T, text string) map[string]seawall.Config {
	t.Helper()
	configs, err := seawallyaml.Parse([]byte(text))
	require.NoError(t, err)
	return configs
}

// billing returns a file whose one Pipeline has the given lines, from line 3.
func billing(lines ...string) string {
	return "pipelines:\n  billing:\n    " + strings.Join(lines, "\n    ") + "\n"
}

func inUTF16(text string) string {
	data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\uFEFF"+text)))
	return string(data)
}

func TestStoredFileKeepsItsMeaning(t *testing.T) {
	inherited := &timeout.Config{Total: 30 * time.Second, Attempt: 2 * time.Second}
	assert.Equal(t, map[string]seawall.Config{
		"search": {Timeout: inherited, Retry: &retry.Config{}, Breaker: &breaker.Config{}, Bulkhead: &bulkhead.Config{}},
		"billing": {
			Timeout: &timeout.Config{Total: 90 * time.Second, Attempt: 1500 * ms, Share: 0.9, Reserve: 20 * ms, Adaptive: true, MinAttempt: 250 * ms},
			Retry: &retry.Config{
				MaxAttempts: 4, BaseDelay: 50 * ms, MaxDelay: 3 * time.Second, MaxRetryAfter: 2 * time.Minute, Patience: time.Hour,
				Budget: retry.Budget{Burst: 30, Ratio: 0.2},
			},
			Hedge: &hedge.Config{Delay: 80 * ms, MaxHedges: 2},
			Breaker: &breaker.Config{
				ConsecutiveFailures: 7, FailureRate: 0.5, SlowCall: time.Second, SlowRate: 0.8, WindowCalls: 200, MinCalls: 40,
				OpenFor: 10 * time.Second, MaxOpenFor: time.Hour, Probes: 3, HalfOpenFor: 45 * time.Second, ObserveOnly: true,
			},
			RateLimit:      &ratelimit.Config{Rate: 100, Burst: 25, MaxWait: 60 * ms, KeyRate: 0.5, KeyBurst: 6, MaxKeys: 10_000},
			Bulkhead:       &bulkhead.Config{MaxConcurrent: 64, MaxQueue: 128, MaxWait: 70 * ms},
			Chaos:          &chaos.Config{Seed: 42, ErrorRate: 0.01, HangRate: 0.02, MaxHang: 9 * time.Second, LatencyRate: 0.03, Latency: 400 * ms},
			MeasureLatency: true,
		},
		"database": {
			Timeout: &timeout.Config{Total: 30 * time.Second}, Retry: &retry.Config{MaxAttempts: 5, BaseDelay: 50 * ms},
			Breaker: &breaker.Config{Disabled: true}, Bulkhead: &bulkhead.Config{NoQueue: true},
		},
		"mail": {
			Timeout: inherited, Hedge: &hedge.Config{}, Bulkhead: &bulkhead.Config{},
			Breaker: &breaker.Config{FailureRate: 0.25, Window: 30 * time.Second},
		},
		"audit": {Timeout: &timeout.Config{Total: 15 * time.Second}},
	}, parse(t, sample(t)))
}

func TestSampleSetsEveryFieldThatIsNotAHook(t *testing.T) {
	isSet := make(map[string]bool)
	var visit func(path string, v reflect.Value)
	visit = func(path string, v reflect.Value) {
		isSet[path] = isSet[path] || !v.IsZero()
		if v = reflect.Indirect(v); v.Kind() == reflect.Struct {
			for field, value := range v.Fields() {
				visit(path+"."+field.Name, value)
			}
		}
	}
	for _, cfg := range parse(t, sample(t)) {
		visit("Config", reflect.ValueOf(cfg))
	}
	var unset []string
	for path, set := range isSet {
		if !set {
			unset = append(unset, strings.TrimPrefix(path, "Config."))
		}
	}
	onlyInCode := []string{"Classify", "Gates", "Observer", "Retry.Backoff", "Retry.Observer", "Hedge.Observer", "Breaker.Name", "Breaker.Observer", "Bulkhead.Observer"}
	assert.ElementsMatch(t, onlyInCode, unset, "add each new field to testdata/every-key.yaml or, if it is a hook, to this list")
}

func TestFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	clean := sample(t)
	for name, text := range map[string]string{
		"BOM":              "\uFEFF" + clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":           inUTF16(clean),
		"blank lines":      strings.ReplaceAll(clean, "\n", "\n\n  \n"),
		"comments":         strings.ReplaceAll(clean, "\n", " # été: 5\n"),
		"no final newline": strings.TrimSpace(clean),
		"document markers": "---\n" + clean + "...\n",
		"trailing marker":  clean + "---\n",
		"other spellings":  strings.NewReplacer("true", "Yes", ": off", ": FALSE", ": 64", `: "64"`, ": 128", ": 128.0", ": 25\n", ": 025\n").Replace(clean),
	} {
		assert.Equal(t, parse(t, clean), parse(t, text), name)
	}
}

func TestJSONIsAccepted(t *testing.T) {
	configs := parse(t, "{\n\t\"$schema\": \"schema.json\",\n\t\"pipelines\": {\"api\\/v1\": {\"retry\": true, \"timeout\": {\"total\":\"2s\"}}}\n}")
	assert.Equal(t, map[string]seawall.Config{"api/v1": {Retry: &retry.Config{}, Timeout: &timeout.Config{Total: 2 * time.Second}}}, configs)
}

func TestDefaultsMayComeLastAndAreNotShared(t *testing.T) {
	configs := parse(t, "pipelines: {a: {}, b: {}, c: {start_from: builtin}}\ndefaults: {retry: {max_attempts: 2}}")
	configs["a"].Retry.MaxAttempts = 9
	assert.Equal(t, 2, configs["b"].Retry.MaxAttempts)
	assert.Equal(t, seawall.Defaults(), configs["c"])
}

func TestNamesAreTakenAsWritten(t *testing.T) {
	configs := parse(t, `pipelines: {no: {}, 010: {}, 1.10: {}, "db:5432": {}, Été: {}}`)
	assert.Equal(t, map[string]seawall.Config{"no": {}, "010": {}, "1.10": {}, "db:5432": {}, "Été": {}}, configs)
}

func TestEarlierMergeWins(t *testing.T) {
	configs := parse(t, "x-a: &a {probes: 2}\nx-b: &b {<<: *a, probes: 3, open_for: 1s}\n"+billing("breaker: {<<: [*a, *b]}"))
	assert.Equal(t, &breaker.Config{Probes: 2, OpenFor: time.Second}, configs["billing"].Breaker)
}

func TestDurationsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, ".5s": 500 * ms, "250µs": ms / 4, "1 millisecond": ms, "2secs": 2 * time.Second,
		"1m 30s": 90 * time.Second, "5 minutes": 5 * time.Minute, "1 hour 1 min": 61 * time.Minute, "2hrs": 2 * time.Hour,
	} {
		assert.Equal(t, want, parse(t, billing("rate_limit: {rate: 1, max_wait: "+text+"}"))["billing"].RateLimit.MaxWait, text)
	}
}

func TestManyPipelinesCanShareAnAnchor(t *testing.T) {
	var file strings.Builder
	file.WriteString(strings.Replace(sample(t), "billing:", "billing: &all", 1))
	for i := range 1000 {
		fmt.Fprintf(&file, "  p%d: {<<: *all}\n", i)
	}
	configs := parse(t, file.String())
	assert.Equal(t, configs["billing"], configs["p999"])
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample(f)))
	for _, c := range mistakes {
		f.Add([]byte(c.file))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		configs, err := seawallyaml.Parse(data)
		if err == nil {
			require.NotEmpty(t, configs)
			require.NoError(t, seawall.NewRegistry().Apply(configs))
			return
		}
		require.Nil(t, configs)
		require.ErrorAs(t, err, new(*seawallyaml.Error))
		require.LessOrEqual(t, strings.Count(err.Error(), "\n"), 20)
	})
}

func TestYAML12DirectiveIsRead(t *testing.T) {
	for _, start := range []string{"%YAML 1.2\n---\n", "\uFEFF# Ours.\r\n\r\n%YAML  1.2 # Why not.\r\n---\r\n", "%YAML 1.1\n---\n"} {
		assert.Equal(t, parse(t, sample(t)), parse(t, start+sample(t)), start)
	}
}

func TestNamesInJSONAreReadAsJSONReadsThem(t *testing.T) {
	for _, quoted := range []string{`"\ud83c\udf0a"`, `"a\uD83C\uDF0Ab\u00e9"`, `"\\ud83c\\udf0a"`, `"\\\ud83c\udf0a"`, `"a\/b"`} {
		var name string
		require.NoError(t, json.Unmarshal([]byte(quoted), &name))
		for _, start := range []string{"", "\uFEFF"} {
			assert.Contains(t, parse(t, start+"{\n\t\"pipelines\": {"+quoted+": {}}\n}"), name)
		}
	}
}
