package seawallyaml

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	maxReported = 20
	// One mistake under an anchor is found again for each alias.
	maxFound = 1000
)

// An Error is one thing that is wrong with a file.
type Error struct {
	// Line counts from 1. It is zero for a problem of the whole file.
	Line int
	// Problem names the key, says what is wrong, and ends with the fix.
	Problem string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Problem
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Problem)
}

type problems struct {
	list      []problem
	found     int  // Repeats included.
	abandoned bool // Reading on would only cost time.
}

type problem struct {
	line       int
	path, text string
}

// add continues a sentence that starts with path. A line that many Pipelines
// share is reported once.
func (p *problems) add(line int, path, format string, args ...any) {
	if p.abandoned {
		return
	}
	next := problem{line, path, fmt.Sprintf(format, args...)}
	if !slices.ContainsFunc(p.list, func(old problem) bool { return old.line == line && old.text == next.text }) {
		p.list = append(p.list, next)
	}
	p.found++
	p.abandoned = len(p.list) > maxReported || p.found >= maxFound
}

func (p *problems) abandon(line int, format string, args ...any) {
	p.add(line, "", format, args...)
	p.abandoned = true
}

func (p *problems) err() error {
	slices.SortStableFunc(p.list, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, found := range p.list[:min(len(p.list), maxReported)] {
		errs = append(errs, &Error{Line: found.line, Problem: strings.TrimSpace(found.path + " " + found.text)})
	}
	if len(p.list) > maxReported {
		errs = append(errs, &Error{Problem: "there are more problems; fix these first"})
	}
	return errors.Join(errs...)
}

var plainText = regexp.MustCompile(`^[\w./%+-]+$`)

// printable keeps the file's text from breaking or flooding a line of a log.
func printable(text string) string {
	if len(text) <= 60 && plainText.MatchString(text) {
		return text
	}
	return fmt.Sprintf("%.60q", text)
}

func shown(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isBlank(n):
		return "blank"
	}
	return printable(n.Value)
}
