package seawallyaml

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/seawall-go/seawall/policy"
)

var goName = regexp.MustCompile(`\b[A-Z]\w*(\.[A-Z]\w*)*`)

// validate words the core's objections in the file's terms.
func (p *parser) validate(l *layer) {
	p.validateGuards(l)
	all, _ := l.config.Validate().(interface{ Unwrap() []error })
	if all == nil {
		return
	}
	for _, err := range all.Unwrap() {
		bad, ok := errors.AsType[*policy.ConfigError](err)
		if !ok || keyFor(bad.Field) == nil {
			p.add(l.line, l.path, "is not valid: %v", err)
			continue
		}
		subject := keyFor(bad.Field)
		text, mentioned := inFileTerms(bad.Problem, subject.parent)
		involved := append([]*key{subject}, mentioned...)
		text = strings.Replace(text, "or 0 for the default", "or default", 1)
		if k := l.firstInherited(involved); k != nil {
			text += " (" + k.path + " is inherited: override it, or write default for it)"
		}
		p.add(cmp.Or(l.lineOf(involved...), l.lineOf(subject.parent), l.line), l.path+"."+subject.path, "%s", text)
	}
}

// Retry brings a default timeout and breaker where there are none, so "off" would be untrue.
func (p *parser) validateGuards(l *layer) {
	if l.config.Retry == nil {
		return
	}
	check := func(guard *key, isAbsent bool, instead string) {
		if isAbsent && l.lineOf(guard) > 0 {
			p.add(l.lineOf(guard, pipelineKeys.byName["retry"]), l.path+"."+guard.path,
				"is off, but retry always brings one; write retry: off too, or %s", instead)
		}
	}
	check(pipelineKeys.byName["timeout"], l.config.Timeout == nil, "set a long timeout.total")
	check(pipelineKeys.byName["breaker"], l.config.Breaker == nil, "breaker: {disabled: true}")
}

// inFileTerms replaces the names of Go fields, full or relative to section, with their keys.
func inFileTerms(text string, section *key) (reworded string, mentioned []*key) {
	reworded = goName.ReplaceAllStringFunc(text, func(name string) string {
		k := cmp.Or(keyFor(section.goPath+"."+name), keyFor(name))
		if k == nil {
			return name
		}
		mentioned = append(mentioned, k)
		return k.path
	})
	return reworded, mentioned
}

func keyFor(goPath string) *key {
	if i := slices.IndexFunc(allKeys, func(k *key) bool { return k.goPath == goPath }); i >= 0 {
		return allKeys[i]
	}
	return nil
}

func (l *layer) firstInherited(keys []*key) *key {
	for _, k := range keys {
		if value := k.in(l.config); l.lines[k] == 0 && k.byName == nil && value.IsValid() && !value.IsZero() {
			return k
		}
	}
	return nil
}

// lineOf returns the line of the first of keys that l sets, or else inherits, or zero.
func (l *layer) lineOf(keys ...*key) int {
	for from := l; from != nil; from = from.base {
		for _, k := range keys {
			if line := from.lines[k]; line > 0 {
				return line
			}
		}
	}
	return 0
}
