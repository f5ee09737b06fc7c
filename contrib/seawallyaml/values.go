package seawallyaml

import (
	"cmp"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

const maxValueBytes = 64

const durationPattern = `^((\d+(\.\d+)?|\.\d+) *(ns|us|µs|ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?) *)+$`

var (
	durationSyntax = regexp.MustCompile(durationPattern)
	toGoUnits      = strings.NewReplacer(" ", "", "milliseconds", "ms", "millisecond", "ms",
		"seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m",
		"hours", "h", "hour", "h", "hrs", "h", "hr", "h")

	switches = map[string]bool{"true": true, "on": true, "yes": true, "false": false, "off": false, "no": false}
)

// In a Config, zero asks for the default. In a file it reads as "none", so that
// "max_attempts: 0" would quietly give three. It is allowed only where the two agree.
var zeroMeansNone = map[string]bool{
	"timeout.reserve": true, "rate_limit.max_wait": true,
	"chaos.seed": true, "chaos.error_rate": true, "chaos.hang_rate": true, "chaos.latency_rate": true,
}

var insteadOfZero = map[string]string{
	"retry.max_attempts": "write 1 for no retries",
	"hedge.max_hedges":   "write hedge: off for no hedges",
	"bulkhead.max_queue": "write no_queue: true for no queue",
	"bulkhead.max_wait":  "write no_queue: true for no waiting",
}

// setScalar returns the fix for a value that it cannot use. It reads the text
// itself, since YAML's own typing makes 010 eight.
func setScalar(k *key, field reflect.Value, value *yaml.Node) (fix string) {
	text := strings.TrimSpace(value.Value)
	if len(text) > maxValueBytes {
		return "write a shorter value"
	}
	if strings.EqualFold(text, "default") {
		field.SetZero()
		return ""
	}
	if field.Kind() == reflect.Bool {
		on, ok := switches[strings.ToLower(text)]
		if !ok {
			return "write true or false"
		}
		field.SetBool(on)
		return ""
	}
	if k.typ == reflect.TypeFor[time.Duration]() {
		fix = setDuration(field, text)
	} else {
		fix = setNumber(field, strings.ReplaceAll(text, "_", ""))
	}
	if fix != "" || !field.IsZero() || zeroMeansNone[k.path] {
		return fix
	}
	return "zero does not mean none here, so " + cmp.Or(insteadOfZero[k.path], "write more") + ", or default for the default"
}

func setDuration(field reflect.Value, text string) (fix string) {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 && !math.IsInf(n, 0) {
		return "add a unit, such as " + text + "ms or " + text + "s"
	}
	if text != "0" && !durationSyntax.MatchString(text) {
		return "write a positive duration in lower case, such as 500ms, 2s, 1m30s or 24h"
	}
	d, err := time.ParseDuration(toGoUnits.Replace(text))
	if err != nil {
		return "write a duration of less than 292 years"
	}
	field.SetInt(int64(d))
	return ""
}

func setNumber(field reflect.Value, text string) (fix string) {
	if field.CanUint() {
		n, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return "write a whole number from 0 to 18446744073709551615"
		}
		field.SetUint(n)
		return ""
	}
	n, err := strconv.ParseFloat(text, 64)
	isNumber := err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
	switch {
	case field.CanFloat() && isNumber:
		field.SetFloat(n)
	case field.CanFloat():
		return "write a plain number, such as 0.5 or 100"
	case !isNumber || n != math.Trunc(n):
		return "write a whole number, such as 3"
	case math.Abs(n) > math.MaxInt32:
		return "write at most 2147483647"
	default:
		field.SetInt(int64(n))
	}
	return ""
}
