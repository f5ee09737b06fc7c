package seawallyaml

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	maxFileBytes = 4 << 20
	// An alias costs a few bytes and can stand for any amount of text.
	maxExpandedBytes = 32 << 20
	bytesPerEntry    = 8 // Its indentation and punctuation.
	maxMergeDepth    = 32
)

// loadDocument returns the root of data's one document, with aliases unexpanded.
func loadDocument(data []byte) (root *yaml.Node, err error) {
	if len(data) > maxFileBytes {
		return nil, &Error{Problem: "the file is larger than 4 MiB; move what the Pipelines share to defaults, or split it"}
	}
	loader, err := yaml.NewLoader(bytes.NewReader(forLoader(data)))
	if err != nil {
		return nil, err
	}
	for {
		var document yaml.Node
		switch err := loader.Load(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &Error{Problem: "the file is empty; list each Pipeline by name under pipelines"}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(err, data)
		case len(document.Content) == 0 || isBlank(document.Content[0]):
		case root != nil:
			return nil, &Error{Line: document.Line, Problem: "a second document starts here; merge the two, and remove the ---"}
		default:
			root = document.Content[0]
		}
	}
}

var (
	version12 = regexp.MustCompile(`^(\x{FEFF}?(?:\s*#.*\n)*\s*%YAML[ \t]+1\.)2\b`)
	// The second choice keeps the search from starting inside another escape.
	surrogatePair = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\.`)
)

// forLoader respells two things that are valid and that the loader refuses. Lines
// keep their numbers. The version changes nothing, since we read values as text.
func forLoader(data []byte) []byte {
	if !json.Valid(bytes.TrimPrefix(data, []byte("\uFEFF"))) {
		return version12.ReplaceAll(data, []byte("${1}1"))
	}
	return surrogatePair.ReplaceAllFunc(data, func(escape []byte) []byte {
		var character string
		if len(escape) == 2 || json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &character) != nil {
			return escape
		}
		return []byte(character)
	})
}

func syntaxError(err error, data []byte) error {
	cause, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &Error{Problem: err.Error()}
	}
	problem := fmt.Sprintf("%s is not YAML: %.100s", quotedLine(data, cause.Mark.Line), cause.Message)
	if cause.ContextMsg != "" && cause.ContextMark.Line != cause.Mark.Line {
		problem += fmt.Sprintf(", %s from line %d", cause.ContextMsg, cause.ContextMark.Line)
	}
	return &Error{Line: cause.Mark.Line, Problem: problem + "; " + fixFor(cause, data)}
}

func fixFor(cause *yaml.LoadError, data []byte) string {
	mentions := func(word string) bool { return strings.Contains(cause.ContextMsg+cause.Message, word) }
	switch {
	case cause.Stage == yaml.ReaderStage:
		return "save the file as UTF-8 text"
	case mentions("anchor"):
		return "define each &anchor above its *alias"
	case mentions("escape"), mentions("hexadecimal"):
		return `write the character itself, or \\ for a backslash`
	case mentions("directive"), mentions("incompatible"):
		return "remove the line that starts with %"
	case bytes.Contains(data, []byte("```")):
		return "remove the ``` lines, which are Markdown"
	case bytes.Contains(data, []byte(":\u00a0")):
		before, _, _ := bytes.Cut(data, []byte(":\u00a0"))
		return fmt.Sprintf("replace the no-break space on line %d with a plain one", 1+bytes.Count(before, []byte("\n")))
	case bytes.Contains(data, []byte("%YAML")) && !bytes.Contains(data, []byte("---")):
		return "start the document with --- after the %YAML line"
	}
	return "indent with spaces, line up each section's keys, and close each bracket and quote"
}

// quotedLine shows a tab or a no-break space that an editor would hide.
func quotedLine(data []byte, number int) string {
	for line := range bytes.Lines(data) {
		if number--; number == 0 {
			return fmt.Sprintf("%.60q", bytes.Trim(line, " \r\n"))
		}
	}
	return "the file"
}

func isBlank(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Value == "" }

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// An entry is one "name: value" of a mapping. Its value is never an alias.
type entry struct {
	name  string
	line  int
	value *yaml.Node
}

// entries returns what a mapping holds, with what it merges through "<<".
func (p *parser) entries(path string, mapping *yaml.Node) []entry {
	if mapping.Kind != yaml.MappingNode {
		p.add(mapping.Line, path, "is %s; give its contents as key: value, or write {} for none", shown(mapping))
		return nil
	}
	m := merger{parser: p, path: path, seen: make(map[string]origin), entries: make([]entry, 0, len(mapping.Content)/2)}
	m.include(mapping, 0)
	return m.entries
}

type merger struct {
	*parser
	path    string
	seen    map[string]origin
	entries []entry
}

type origin struct{ name, mapping *yaml.Node }

// include takes a mapping's own keys before those that it merges, as the first of a name wins.
func (m *merger) include(mapping *yaml.Node, depth int) {
	m.charge(mapping.Line, 0)
	if depth > maxMergeDepth {
		m.abandon(mapping.Line, "<< merges a mapping into itself, or through more than %d others; merge fewer", maxMergeDepth)
	}
	var merged *yaml.Node
	for i := 0; i < len(mapping.Content) && !m.abandoned; i += 2 {
		name, value := mapping.Content[i], resolved(mapping.Content[i+1])
		text := resolved(name).Value
		m.charge(name.Line, len(text)+len(value.Value))
		switch first, isTaken := m.seen[text]; {
		case resolved(name).Kind != yaml.ScalarNode:
			m.add(name.Line, m.path, "has %s as a key; write a name", shown(resolved(name)))
		case text == "<<" && merged == nil:
			merged = value
		case text == "<<":
			m.add(name.Line, m.path, "has << twice; write one, as <<: [*a, *b]")
		case !isTaken:
			m.seen[text] = origin{name, mapping}
			m.entries = append(m.entries, entry{text, name.Line, value})
		case first.mapping == mapping && first.name != name:
			m.add(name.Line, m.path, "has %s twice, here and on line %d; keep one", printable(text), first.name.Line)
		}
	}
	if merged != nil {
		m.merge(merged, depth+1)
	}
}

func (m *merger) charge(line, size int) {
	if m.expandedBytes += bytesPerEntry + size; m.expandedBytes > maxExpandedBytes {
		m.abandon(line, "aliases expand the file beyond 32 MiB; move what the Pipelines share to defaults")
	}
}

func (m *merger) merge(value *yaml.Node, depth int) {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	for _, source := range sources {
		if m.abandoned {
			return
		}
		if mapping := resolved(source); mapping.Kind == yaml.MappingNode {
			m.include(mapping, depth)
		} else {
			m.add(source.Line, m.path, "merges %s; give << the *alias of a mapping", shown(mapping))
		}
	}
}
