// Package seawallyaml reads the settings of a [seawall.Registry] from YAML or
// JSON, and reloads them when the file changes.
//
//	defaults:
//	  start_from: builtin # seawall.Defaults()
//	pipelines:
//	  search: {}
//	  billing:
//	    timeout: {total: 2s, attempt: 500ms}
//	    breaker: {consecutive_failures: 5, open_for: 10s}
//	    retry: off
//
// The keys are the fields of [seawall.Config] and of each policy's Config, in
// snake case. A dotted key, such as rate_limit.rate, sets one of them, and wins over
// its section. The file schema.json, beside this package, describes them to editors.
package seawallyaml

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/seawall-go/seawall"
)

// Parse returns the settings in data, for [seawall.Registry.Apply]. If there is
// anything wrong, it returns no settings, and an [Error] for each problem, joined.
// data may be at most 4 MiB.
func Parse(data []byte) (map[string]seawall.Config, error) {
	root, err := loadDocument(data)
	if err != nil {
		return nil, err
	}
	var p parser
	configs := p.file(root)
	if err := p.err(); err != nil {
		return nil, err
	}
	return configs, nil
}

type parser struct {
	problems
	expandedBytes int
}

// A layer is the settings of the defaults or of one Pipeline.
type layer struct {
	path   string
	line   int
	config seawall.Config
	lines  map[*key]int // Where the layer itself sets each key.
	base   *layer       // What it inherits from, if that is in the file.
}

func (p *parser) file(root *yaml.Node) map[string]seawall.Config {
	defaults, pipelines := &layer{}, entry{}
	for _, e := range p.entries("the file", root) {
		switch {
		case e.name == "defaults":
			defaults = p.layer(e.name, e, nil)
		case e.name == "pipelines":
			pipelines = e
		case e.name != "$schema" && !strings.HasPrefix(e.name, "x-"):
			p.add(e.line, printable(e.name), "is not a key of the file; use defaults or pipelines, and indent the rest under them")
		}
	}
	if pipelines.value == nil {
		if p.found == 0 {
			p.add(root.Line, "pipelines", "is missing; list each Pipeline by name under it")
		}
		return nil
	}
	return p.pipelines(pipelines, defaults)
}

func (p *parser) pipelines(section entry, defaults *layer) map[string]seawall.Config {
	defaultsAreSound := p.found == 0
	entries := p.entries(section.name, section.value)
	if len(entries) == 0 && p.found == 0 {
		p.add(section.line, section.name, "is empty; list at least one Pipeline")
	}
	configs := make(map[string]seawall.Config, len(entries))
	for _, e := range entries {
		path, before := "pipelines."+printable(e.name), p.found
		if k := pipelineKeys.byName[e.name]; k != nil && k.isPolicy() {
			p.add(e.line, path, "is the name of a policy; indent it under a Pipeline, or choose another name")
			continue
		}
		if _, err := seawall.New(e.name, seawall.Config{}); err != nil {
			p.add(e.line, path, "is not allowed: %s", strings.TrimPrefix(err.Error(), "seawall: "))
		}
		if e.name != strings.TrimSpace(e.name) {
			p.add(e.line, path, "starts or ends with a space; remove it")
		}
		l := p.layer(path, e, defaults)
		// A value that could not be read would show again as a contradiction.
		if defaultsAreSound && p.found == before {
			p.validate(l)
		}
		configs[e.name] = l.config
	}
	return configs
}

func (p *parser) layer(path string, section entry, defaults *layer) *layer {
	l := &layer{path: path, line: section.line, lines: make(map[*key]int), base: defaults}
	var settings []entry
	for _, e := range p.entries(path, section.value) {
		switch word := strings.ToLower(e.value.Value); {
		case e.name != startFrom:
			settings = append(settings, e)
		case word == "builtin":
			l.base, l.config = nil, seawall.Defaults()
		case word == "nothing":
			l.base = nil
		default:
			p.add(e.line, path+"."+e.name, "is %s; use builtin for seawall.Defaults(), or nothing, or remove it", shown(e.value))
		}
	}
	if l.base != nil {
		l.config = unshared(l.base.config)
	}
	p.fill(l, pipelineKeys, reflect.ValueOf(&l.config).Elem(), settings)
	return l
}

func (p *parser) fill(l *layer, section *key, target reflect.Value, entries []entry) {
	// A dotted key goes last, so that it wins wherever it was pasted.
	slices.SortStableFunc(entries, func(a, b entry) int { return strings.Count(a.name, ".") - strings.Count(b.name, ".") })
	for _, e := range entries {
		name, rest, isDotted := strings.Cut(e.name, ".")
		k := section.byName[name]
		if k != nil && k.byName != nil && isDotted {
			p.fillDotted(l, k, target.Field(k.index), entry{rest, e.line, e.value})
			continue
		}
		if k == nil || isDotted {
			p.add(e.line, l.path+"."+section.pathTo(printable(e.name)), "is not a setting; %s", section.adviceFor(e.name))
			continue
		}
		l.lines[k] = e.line
		if problem := p.set(l, k, target.Field(k.index), e.value); problem != "" {
			p.add(e.line, l.path+"."+k.path, "is %s; %s", shown(e.value), problem)
		}
	}
}

// fillDotted sets one key of a section, and turns its policy on.
func (p *parser) fillDotted(l *layer, section *key, field reflect.Value, e entry) {
	line, isWritten := l.lines[section]
	if section.isPolicy() && field.IsNil() {
		if isWritten {
			p.add(e.line, l.path+"."+section.pathTo(printable(e.name)), "is set, but line %d turns %s off; keep one", line, section.name)
			return
		}
		field.Set(reflect.New(field.Type().Elem()))
	}
	l.lines[section] = cmp.Or(line, e.line)
	p.fill(l, section, reflect.Indirect(field), []entry{e})
}

// set returns the fix for a value that it cannot use.
func (p *parser) set(l *layer, k *key, field reflect.Value, value *yaml.Node) (fix string) {
	if k.byName == nil {
		return setScalar(k, field, value)
	}
	if k.isPolicy() {
		on, isSwitch := switches[strings.ToLower(value.Value)]
		switch {
		case !isSwitch && value.Kind != yaml.MappingNode:
			return "give its settings as key: value, or write on or off"
		case isSwitch && !on:
			field.SetZero()
			return ""
		case field.IsNil():
			field.Set(reflect.New(field.Type().Elem()))
		}
		if isSwitch {
			return ""
		}
	}
	p.fill(l, k, reflect.Indirect(field), p.entries(l.path+"."+k.path, value))
	return ""
}

// unshared returns cfg with its own copy of each policy's settings.
func unshared(cfg seawall.Config) seawall.Config {
	for _, k := range pipelineKeys.children {
		if field := reflect.ValueOf(&cfg).Elem().Field(k.index); k.isPolicy() && !field.IsNil() {
			own := reflect.New(field.Type().Elem())
			own.Elem().Set(field.Elem())
			field.Set(own)
		}
	}
	return cfg
}
