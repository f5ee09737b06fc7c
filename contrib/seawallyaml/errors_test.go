package seawallyaml_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/contrib/seawallyaml"
)

const ofBilling = "line 3: pipelines.billing."

var mistakes = []struct {
	name, file, want string
	beyondSchema     bool // JSON Schema cannot see it.
}{
	{name: "empty", file: "# nothing yet\n", want: "the file is empty"},
	{name: "no pipelines key", file: "defaults: {}", want: "line 1: pipelines is missing"},
	{name: "no Pipeline", file: "pipelines: {}", want: "line 1: pipelines is empty"},
	{name: "a list of Pipelines", file: "pipelines:\n- name: a", want: "line 2: pipelines is a list; give its contents as key: value"},
	{name: "no heading", file: "billing: {}", want: "line 1: billing is not a key of the file; use defaults or pipelines"},
	{name: "blank Pipeline", file: "pipelines:\n  billing:\n", want: "line 2: pipelines.billing is blank; give its contents as key: value, or write {}"},
	{name: "empty name", file: `pipelines: {"": {}}`, want: `line 1: pipelines."" is not allowed: the name`},
	{name: "policy not indented", file: "pipelines:\n  a: {}\n  retry: {}", want: "line 3: pipelines.retry is the name of a policy; indent it"},
	{name: "blank policy", file: billing("retry:"), want: ofBilling + "retry is blank; give its settings as key: value, or write on or off"},
	{name: "duration for a policy", file: billing("timeout: 5s"), want: ofBilling + "timeout is 5s; give its settings"},
	{name: "unknown key", file: billing("hedge: {dealy: 1s}"), want: ofBilling + "hedge.dealy is not a setting; use one of delay, max_hedges"},
	{name: "unknown dotted key", file: billing("hedge.dealy: 1s"), want: ofBilling + "hedge.dealy is not a setting; use one of delay, max_hedges"},
	{name: "dot after a value", file: billing("hedge.delay.x: 1s"), want: ofBilling + "hedge.delay.x is not a setting"},
	{name: "bad dotted value", file: billing("breaker.open_for: 10"), want: ofBilling + "breaker.open_for is 10; add a unit"},
	{name: "dotted key of a policy that is off", file: billing("hedge.delay: 1s", "hedge: off"), want: ofBilling + "hedge.delay is set, but line 4 turns hedge off", beyondSchema: true},
	{name: "camel case", file: billing("retry: {maxAttempts: 2}"), want: ofBilling + "retry.maxAttempts is not a setting; write max_attempts"},
	{name: "key not indented", file: billing("open_for: 1s"), want: ofBilling + "open_for is not a setting; put it directly under breaker"},
	{name: "hook", file: billing("breaker: {name: a}"), want: ofBilling + "breaker.name is not a setting"},
	{name: "unknown start", file: billing("start_from: search"), want: ofBilling + "start_from is search; use builtin"},
	{name: "bare number", file: billing("breaker: {open_for: 10}"), want: ofBilling + "breaker.open_for is 10; add a unit, such as 10ms or 10s"},
	{name: "negative duration", file: billing("breaker: {open_for: -1s}"), want: ofBilling + "breaker.open_for is -1s; write a positive duration"},
	{name: "blank value", file: billing("breaker: {probes: }"), want: ofBilling + "breaker.probes is blank; write a whole number"},
	{name: "part of a count", file: billing("breaker: {probes: 1.5}"), want: ofBilling + "breaker.probes is 1.5; write a whole number"},
	{name: "percentage", file: billing("breaker: {failure_rate: 50%}"), want: ofBilling + "breaker.failure_rate is 50%; write a plain number, such as 0.5"},
	{name: "decimal comma", file: billing("rate_limit:", "  rate: 1,5"), want: `line 4: pipelines.billing.rate_limit.rate is "1,5"; write a plain number`},
	{name: "not a switch", file: billing("breaker: {disabled: 1}"), want: ofBilling + "breaker.disabled is 1; write true or false"},
	{name: "negative seed", file: billing("chaos: {seed: -1}"), want: ofBilling + "chaos.seed is -1; write a whole number from 0"},
	{name: "zero attempts", file: billing("retry: {max_attempts: 0}"), want: ofBilling + "retry.max_attempts is 0; zero does not mean none here, so write 1 for no retries"},
	{name: "zero wait", file: billing("bulkhead: {max_wait: 0s}"), want: ofBilling + "bulkhead.max_wait is 0s; zero does not mean none here, so write no_queue: true"},
	{name: "out of range", file: billing("retry: {budget: {burst: -1}}"), want: ofBilling + "retry.budget.burst is -1; use 1 to 1000000000, or default"},
	{name: "not a fraction", file: billing("breaker: {failure_rate: 50}"), want: ofBilling + "breaker.failure_rate is 50; use a fraction from 0 to 1"},
	{name: "name with a newline", file: `pipelines: {"a\nb": 1}`, want: `line 1: pipelines."a\nb" is 1`},

	{"endless duration", billing("breaker: {open_for: 9999999h}"), ofBilling + "breaker.open_for is 9999999h; write a duration of less than", true},
	{"long value", billing("breaker: {open_for: " + strings.Repeat("1s", 40) + "}"), `1s1s"; write a shorter value`, true},
	{"duplicate key", billing("retry: on", "retry: off"), "line 4: pipelines.billing has retry twice, here and on line 3; keep one", true},
	{"duplicate Pipeline", "pipelines:\n  a: {}\n  a: {}", "line 3: pipelines has a twice, here and on line 2", true},
	{"contradiction", billing("timeout:", "  total: 1s", "  attempt: 2s"), "line 5: pipelines.billing.timeout.attempt is 2s, longer than timeout.total (1s)", true},
	{"contradiction of two policies", billing("hedge: {delay: 2s}", "timeout: {total: 1s}"), ofBilling + "hedge.delay is 2s, but timeout.total ends the wait", true},
	{"missing setting", billing("rate_limit: on"), ofBilling + "rate_limit.rate is not set; give the calls a second, or set rate_limit.key_rate", true},
	{"line of the override", billing("timeout: {total: 2s}", "start_from: builtin"), ofBilling + "timeout.attempt is 10s, longer than timeout.total (2s)", true},
	{"inherited contradiction", billing("timeout: {total: 2s}", "start_from: builtin"), "(timeout.attempt is inherited: override it, or write default for it)", true},
	{"bad default, once", "pipelines: {a: {}, b: {}}\ndefaults:\n  breaker: {probes: -1}", "line 3: pipelines.a.breaker.probes is -1", true},
	{"breaker off beside retry", billing("breaker: off", "retry: on"), ofBilling + "breaker is off, but retry always brings one; write retry: off too, or breaker: {disabled: true}", true},
	{"timeout off beside retry", billing("retry: on") + "defaults: {timeout: off}", ofBilling + "timeout is off, but retry always brings one", true},
	{"no-break space", "pipelines:\n \u00a0a: {}", `line 2: pipelines."\u00a0a" starts or ends with a space`, true},
	{"tab", "pipelines:\n\ta: {}", `line 2: "\ta: {}" is not YAML`, true},
	{"unclosed brace", billing("retry: {max_attempts: 2", "hedge: on"), "from line 3; indent with spaces, line up each section's keys, and close each bracket", true},
	{"unknown anchor", billing("retry: *patient"), "define each &anchor above its *alias", true},
	{"backslash", `pipelines: {"C:\queue": {}}`, `write the character itself, or \\ for a backslash`, true},
	{"half a surrogate pair", `{"pipelines": {"\ud83c": {}}}`, "write the character itself", true},
	{"a later YAML", "%YAML 2.0\n---\n" + billing("retry: on"), "remove the line that starts with %", true},
	{"directive without ---", "%YAML 1.2\n" + billing("retry: on"), "start the document with ---", true},
	{"Markdown fence", "```yaml\n" + billing("retry: on") + "```\n", "remove the ``` lines", true},
	{"no-break space after a key", billing("retry:\u00a0on", "hedge: on"), "replace the no-break space on line 3", true},
	{"Latin-1", "# caf\xe9\n" + billing("retry: on"), "save the file as UTF-8", true},
	{"two documents", billing("retry: on") + "---\n" + billing("retry: on"), "line 4: a second document starts here", true},
	{"merge of a word", billing("<<: patient"), "line 3: pipelines.billing merges patient; give << the *alias of a mapping", true},
	{"merge of itself", "pipelines:\n  a: &a {<<: *a}", "line 2: << merges a mapping into itself", true},
	{"alias of itself", "pipelines:\n  a: &a {retry: *a}", "line 2: pipelines.a.retry.retry is not a setting", true},
}

func TestMistakeGivesOneErrorWithItsLineAndFix(t *testing.T) {
	for _, c := range mistakes {
		t.Run(c.name, func(t *testing.T) {
			configs, err := seawallyaml.Parse([]byte(c.file))
			require.ErrorContains(t, err, c.want)
			assert.NotContains(t, err.Error(), "\n")
			assert.ErrorAs(t, err, new(*seawallyaml.Error))
			assert.Nil(t, configs)
		})
	}
}

func TestProblemsComeInOrderUpToTwenty(t *testing.T) {
	file := "pipelines:\n"
	for i := range 50 {
		file += fmt.Sprintf("  p%d: {retry: maybe}\n", i)
	}
	_, err := seawallyaml.Parse([]byte(file))
	require.Error(t, err)
	lines := strings.Split(err.Error(), "\n")
	require.Len(t, lines, 21)
	assert.Contains(t, lines[19], "line 21: pipelines.p19.retry")
	assert.Contains(t, lines[20], "more problems")
}

func TestSizeLimit(t *testing.T) {
	file := billing("retry: on") + "#"
	file += strings.Repeat("x", 4<<20-len(file))
	parse(t, file)
	_, err := seawallyaml.Parse([]byte(file + "x"))
	assert.ErrorContains(t, err, "larger than 4 MiB")
}

func aliases(n int) string {
	file := "pipelines:\n"
	for i := range n {
		file += fmt.Sprintf("  p%d: *a\n", i)
	}
	return file
}

func TestAliasesCannotExpandWithoutBound(t *testing.T) {
	nested := func(format string) string {
		file := "x-0: &a0 {}\n"
		for i := range 20 {
			file += fmt.Sprintf("x-%d: &a%[1]d "+format+"\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
		}
		return file + "pipelines: {billing: *a20}"
	}
	_, err := seawallyaml.Parse([]byte(nested("{<<: [%s]}")))
	require.ErrorContains(t, err, "aliases expand the file beyond 32 MiB")
	_, err = seawallyaml.Parse([]byte("x-a: &a {retry: {max_attempts: '" + strings.Repeat(" ", 1<<20) + "2'}}\n" + aliases(100)))
	require.ErrorContains(t, err, "aliases expand the file beyond 32 MiB")
	_, err = seawallyaml.Parse([]byte(nested("[%s]")))
	require.ErrorContains(t, err, "pipelines.billing is a list")
}
