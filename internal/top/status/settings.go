package status

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
)

// A setting is one line of a YAML file. A policy with nothing to show has the value "{}".
type setting struct {
	Key     string `json:"key"`
	Value   string `json:"value"`
	Default bool   `json:"default"`
}

// settingsOf lists the settings in force. It walks the Config structs, so that a
// new field needs no change here.
func settingsOf(given *seawall.Config, s *seawall.Snapshot) []setting {
	all := []setting{}
	for field, set := range reflect.ValueOf(*given).Fields() {
		if field.Type.Kind() != reflect.Pointer {
			continue
		}
		inForce := set.Elem()
		// Hedge alone has a Retry snapshot too, but only for its budget.
		if part := reflect.ValueOf(s).Elem().FieldByName(field.Name); part.IsValid() && !part.IsNil() && (field.Name != "Retry" || given.Retry != nil) {
			inForce = part.Elem().FieldByName("Config")
		}
		if !inForce.IsValid() {
			continue
		}
		key, before, isDefault := yamlKey(field.Name), len(all), set.IsNil()
		if isDefault {
			set = reflect.New(field.Type.Elem())
		}
		if all = appendSettings(all, key, inForce, set.Elem()); len(all) == before {
			all = append(all, setting{key, "{}", isDefault})
		}
	}
	return all
}

// appendSettings leaves out zeros, which mean "none" or "adapt", and what a file
// cannot hold: hooks, and the name.
func appendSettings(all []setting, key string, inForce, given reflect.Value) []setting {
	var text string
	switch {
	case inForce.IsZero():
		return all
	case inForce.Kind() == reflect.Struct:
		for field, value := range inForce.Fields() {
			if field.IsExported() && field.Name != "Name" {
				all = appendSettings(all, key+"."+yamlKey(field.Name), value, given.FieldByIndex(field.Index))
			}
		}
		return all
	case inForce.Type() == reflect.TypeFor[time.Duration]():
		text = durationText(time.Duration(inForce.Int()))
	case inForce.CanFloat():
		text = strconv.FormatFloat(inForce.Float(), 'f', -1, 64)
	case inForce.CanInt(), inForce.CanUint(), inForce.Kind() == reflect.Bool, inForce.Kind() == reflect.String:
		text = fmt.Sprint(inForce)
	default:
		return all
	}
	return append(all, setting{key, text, given.IsZero()})
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// yamlKey turns MaxAttempts into max_attempts.
func yamlKey(field string) string {
	return strings.ToLower(wordStart.ReplaceAllString(field, "${1}_$2"))
}

// durationText writes 5m where Duration.String writes 5m0s.
func durationText(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}
