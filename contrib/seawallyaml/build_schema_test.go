package seawallyaml

import (
	"go/ast"
	goparser "go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
)

type object = map[string]any

func KeyNames() (names []string) {
	for _, k := range allKeys {
		names = append(names, k.name)
	}
	return names
}

// BuildSchema makes the schema from the parser's keys and the Configs' doc comments.
func BuildSchema(t *testing.T) map[string]any {
	settings := sectionSchema(t, pipelineKeys)
	settings["properties"].(object)[startFrom] = object{
		"description": "builtin starts from seawall.Defaults(), and nothing from no policy. Either ignores the file's defaults.",
		"enum":        []string{"builtin", "nothing"},
	}
	for _, k := range allKeys {
		if k.parent != pipelineKeys && k.byName == nil {
			settings["properties"].(object)[k.path] = ref("settings/properties/" + pointerTo(k))
		}
	}
	var policies []string
	for _, k := range pipelineKeys.children {
		if k.isPolicy() {
			policies = append(policies, k.name)
		}
	}
	return object{
		"$schema": "http://json-schema.org/draft-07/schema#", "title": "seawall settings",
		"type": "object", "required": []string{"pipelines"}, "additionalProperties": false,
		"patternProperties": object{"^x-": object{"description": "Ignored; a place for anchors."}},
		"properties": object{
			"$schema":  object{"type": "string"},
			"defaults": ref("settings"),
			"pipelines": object{
				"description": "Each Pipeline's settings, by name, laid over the defaults.",
				"type":        "object", "minProperties": 1, "additionalProperties": ref("settings"),
				"propertyNames": object{"minLength": 1, "not": object{"enum": policies}},
			},
		},
		"definitions": object{
			"settings":       settings,
			"switch":         object{"enum": []any{true, false, "on", "off", "yes", "no"}},
			"duration":       object{"type": "string", "pattern": durationPattern, "not": object{"pattern": "^[^1-9]*$"}},
			"durationOrZero": object{"anyOf": []object{{"type": "string", "pattern": durationPattern}, {"const": 0}}},
		},
	}
}

func ref(name string) object { return object{"$ref": "#/definitions/" + name} }

// pointerTo returns where the schema of k is, below the properties of a Pipeline.
func pointerTo(k *key) string {
	switch {
	case k.parent == pipelineKeys:
		return k.name
	case k.parent.isPolicy():
		return pointerTo(k.parent) + "/anyOf/0/properties/" + k.name
	}
	return pointerTo(k.parent) + "/properties/" + k.name
}

func sectionSchema(t *testing.T, section *key) object {
	fields := reflect.TypeFor[seawall.Config]()
	if section != pipelineKeys {
		if fields = section.typ; section.isPolicy() {
			fields = fields.Elem()
		}
	}
	comments, properties := commentsOf(t, fields), object{}
	for _, k := range section.children {
		comment := comments[fields.Field(k.index).Name]
		var property object
		switch {
		case k.isPolicy():
			property, comment = object{"anyOf": []object{sectionSchema(t, k), ref("switch")}}, "The policy's settings, or on or off."
		case k.byName != nil:
			property = sectionSchema(t, k)
		default:
			property = object{"anyOf": []object{scalarSchema(k), {"const": "default"}}}
		}
		require.NotEmpty(t, comment, "%s has no doc comment", k.goPath)
		property["description"], _ = inFileTerms(comment, section)
		properties[k.name] = property
	}
	return object{"type": "object", "additionalProperties": false, "properties": properties}
}

func scalarSchema(k *key) object {
	number := object{"type": "integer"}
	switch {
	case k.typ.Kind() == reflect.Bool:
		return ref("switch")
	case k.typ == reflect.TypeFor[time.Duration]() && zeroMeansNone[k.path]:
		return ref("durationOrZero")
	case k.typ == reflect.TypeFor[time.Duration]():
		return ref("duration")
	case k.typ.Kind() == reflect.Float64:
		number["type"] = "number"
	}
	if zeroMeansNone[k.path] {
		number["minimum"] = 0
	} else {
		number["exclusiveMinimum"] = 0
	}
	if isFraction(k) {
		number["maximum"] = 1
	}
	return number
}

func isFraction(k *key) bool {
	_, err := Parse([]byte("pipelines: {a: {" + k.parent.name + ": {" + k.name + ": 2}}}"))
	return err != nil && strings.Contains(err.Error(), "a fraction")
}

// commentsOf returns the doc comment of each field of a struct in this repository.
func commentsOf(t *testing.T, of reflect.Type) map[string]string {
	dir := strings.Replace(of.PkgPath(), "github.com/seawall-go/seawall", "../..", 1)
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	require.NoError(t, err)
	comments := make(map[string]string)
	for _, path := range paths {
		file, err := goparser.ParseFile(token.NewFileSet(), path, nil, goparser.ParseComments)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok && spec.Name.Name == of.Name() {
				for _, field := range spec.Type.(*ast.StructType).Fields.List {
					for _, name := range field.Names {
						comments[name.Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
					}
				}
			}
		}
	}
	return comments
}
