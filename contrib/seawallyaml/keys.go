package seawallyaml

import (
	"reflect"
	"regexp"
	"strings"

	"github.com/seawall-go/seawall"
)

const startFrom = "start_from"

// A key is a field that a file can set, or a section of such keys.
type key struct {
	name, path string // "open_for", "breaker.open_for"
	goPath     string // "Breaker.OpenFor"
	typ        reflect.Type
	index      int // In the parent's struct.
	parent     *key

	children []*key
	byName   map[string]*key // Nil unless it is a section.
}

// The keys come from the Configs themselves, so that the two cannot drift apart.
var (
	pipelineKeys = withChildren(&key{}, reflect.TypeFor[seawall.Config]())
	allKeys      = pipelineKeys.descendants()
	wordStart    = regexp.MustCompile(`([a-z0-9])([A-Z])`)
)

func withChildren(section *key, fields reflect.Type) *key {
	section.byName = make(map[string]*key)
	for field := range fields.Fields() {
		name := strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}_$2"))
		k := &key{
			name: name, path: section.pathTo(name), goPath: strings.TrimPrefix(section.goPath+"."+field.Name, "."),
			typ: field.Type, index: field.Index[0], parent: section,
		}
		switch field.Type.Kind() {
		case reflect.Pointer:
			withChildren(k, field.Type.Elem())
		case reflect.Struct:
			withChildren(k, field.Type)
		case reflect.Bool, reflect.Int, reflect.Int64, reflect.Uint64, reflect.Float64:
		default:
			continue // A hook, or the name of a policy that works alone.
		}
		section.children, section.byName[name] = append(section.children, k), k
	}
	return section
}

func (k *key) descendants() (all []*key) {
	for _, child := range k.children {
		all = append(append(all, child), child.descendants()...)
	}
	return all
}

func (k *key) isPolicy() bool { return k.typ.Kind() == reflect.Pointer }

func (k *key) pathTo(name string) string {
	if k.path == "" {
		return name
	}
	return k.path + "." + name
}

// in returns the key's field of cfg, or the invalid Value if its policy is absent.
func (k *key) in(cfg seawall.Config) reflect.Value {
	if k.parent == nil {
		return reflect.ValueOf(cfg)
	}
	section := reflect.Indirect(k.parent.in(cfg))
	if !section.IsValid() {
		return section
	}
	return section.Field(k.index)
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "", " ", "")

// adviceFor says what to write instead of a name that the section lacks.
func (k *key) adviceFor(name string) string {
	plain := withoutSeparators.Replace(strings.ToLower(name))
	var homes, names []string
	for _, other := range allKeys {
		switch isMeant := withoutSeparators.Replace(other.name) == plain; {
		case isMeant && other.parent == k:
			return "write " + other.name
		case isMeant && other.parent == pipelineKeys:
			homes = append(homes, "the Pipeline's name")
		case isMeant:
			homes = append(homes, other.parent.path)
		case other.parent == k:
			names = append(names, other.name)
		}
	}
	if k == pipelineKeys {
		names = append(names, startFrom)
	}
	advice := "use one of " + strings.Join(names, ", ")
	if len(homes) > 0 {
		return "put it directly under " + strings.Join(homes, " or ") + ", or " + advice
	}
	return advice
}
