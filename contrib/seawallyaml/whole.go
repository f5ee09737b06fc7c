package seawallyaml

import (
	"bytes"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"
)

// The NULs are the other halves of UTF-16's characters.
var (
	endMarker    = regexp.MustCompile(`[\r\n]\x00?(\.\x00?){3}(\s|$)`)
	finalNewline = regexp.MustCompile(`[\r\n]\x00?$`)
)

// checkWhole returns an error if next looks like the start of a longer file. Most
// starts of a YAML file parse, so it compares next with the version before it.
// Both must have passed Parse.
func checkWhole(previous, next []byte, inOneStep bool) error {
	if endMarker.Match(next) {
		return nil
	}
	root, _ := loadDocument(next)
	cut := func(sign string) error {
		return &Error{Problem: "the file looks cut short: " + sign + `; if it is whole, end it with a line that holds only "..."`}
	}
	switch endsLine := finalNewline.Match(next); {
	case root.Style&yaml.FlowStyle != 0: // As JSON is: its last brace was there.
		return nil
	case endMarker.Match(previous):
		return cut("it lost its end marker")
	case !endsLine && finalNewline.Match(previous):
		return cut("it lost its final newline")
	case inOneStep:
		return nil
	case !endsLine && len(next) < len(previous) && bytes.HasPrefix(previous, next):
		return cut("it ends partway through a line that it had before")
	}
	previousRoot, _ := loadDocument(previous)
	if lost := lostEnding(previousRoot, root); lost != "" {
		return cut("it lost " + lost + " and all that followed")
	}
	return nil
}

// lostEnding returns the path of the first key in a run that ended previous and
// that next lacks, or "" if there is none.
func lostEnding(previous, next *yaml.Node) string {
	if previous.Kind != yaml.MappingNode || next.Kind != yaml.MappingNode || next.Style&yaml.FlowStyle != 0 {
		return ""
	}
	had, has := namesOf(previous), namesOf(next)
	last := has[len(has)-1]
	slices.Sort(has)
	kept := len(had)
	for ; kept > 0; kept-- {
		if _, found := slices.BinarySearch(has, had[kept-1]); found {
			break
		}
	}
	if kept < len(had) {
		return printable(had[kept])
	}
	if i := slices.Index(had, last); i >= 0 {
		if lost := lostEnding(previous.Content[2*i+1], next.Content[len(next.Content)-1]); lost != "" {
			return printable(last) + "." + lost
		}
	}
	return ""
}

func namesOf(mapping *yaml.Node) (names []string) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		names = append(names, pair[0].Value)
	}
	return names
}
