package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

const defsPrefix = "#/$defs/"

// builder turns Go types into schemas. Each named type of this module becomes a definition.
type builder struct {
	root     string
	packages map[string]declarations
	defs     map[string]*jsonschema.Schema
	names    map[reflect.Type]string
	err      error
}

func newBuilder(root string) *builder {
	return &builder{
		root:     root,
		packages: map[string]declarations{},
		defs:     map[string]*jsonschema.Schema{},
		names:    map[reflect.Type]string{},
	}
}

func (b *builder) schema(t reflect.Type) *jsonschema.Schema {
	if t.Kind() == reflect.Pointer {
		return b.schema(t.Elem())
	}
	if !strings.HasPrefix(t.PkgPath(), module) {
		return b.shape(t)
	}
	if b.names[t] == "" {
		name := t.Name()
		if slices.Contains(slices.Collect(maps.Values(b.names)), name) {
			name = t.String()
		}
		b.names[t] = name
		b.defs[name] = b.shape(t)
		b.defs[name].Description = b.describe(t)
	}
	return &jsonschema.Schema{Ref: defsPrefix + b.names[t]}
}

func (b *builder) shape(t reflect.Type) *jsonschema.Schema {
	if form := b.form(t); form != nil {
		return form
	}
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[json.RawMessage]() || t.Kind() == reflect.Interface:
		return &jsonschema.Schema{}
	case t.Implements(reflect.TypeFor[json.Marshaler]()):
		// Its Go shape would mislead.
	case t.Kind() == reflect.Struct:
		return b.record(t)
	case t.Kind() == reflect.Map:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: b.schema(t.Elem())}
	case t == reflect.TypeFor[[]byte]():
		return &jsonschema.Schema{Type: "string", ContentEncoding: "base64"}
	case t.Kind() == reflect.Slice:
		return &jsonschema.Schema{Type: "array", Items: b.schema(t.Elem())}
	case t.Kind() == reflect.String:
		return enum(b.constants(t)...)
	case t.Kind() == reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case zero.CanFloat():
		return &jsonschema.Schema{Type: "number"}
	case t.Kind() == reflect.Uint16:
		return &jsonschema.Schema{Type: "integer", Minimum: new(0.0), Maximum: new(65535.0)}
	case zero.CanInt() || zero.CanUint():
		return &jsonschema.Schema{Type: "integer"}
	}
	b.err = errors.Join(b.err, fmt.Errorf("%s has no schema: give it one in forms.go", t))
	return &jsonschema.Schema{}
}

// record returns the schema of a struct, written as a map of its fields.
func (b *builder) record(t reflect.Type) *jsonschema.Schema {
	s := &jsonschema.Schema{
		Type:                 "object",
		Properties:           map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous && name == "" {
			inner := b.record(f.Type)
			maps.Copy(s.Properties, inner.Properties)
			s.PropertyOrder, s.Required = append(s.PropertyOrder, inner.PropertyOrder...), append(s.Required, inner.Required...)
			continue
		}
		if name = cmp.Or(name, f.Name); name == "-" || !f.IsExported() {
			continue
		}
		property := fieldForm(t.String() + "." + f.Name)
		if property == nil {
			property = b.schema(f.Type)
		}
		property.Description = inFileTerms(b.declared(t).docs[t.Name()+"."+f.Name], t)
		s.Properties[name], s.PropertyOrder = property, append(s.PropertyOrder, name)
		if !strings.Contains(options, "omit") {
			s.Required = append(s.Required, name)
		}
	}
	return s
}

func (b *builder) describe(t reflect.Type) string {
	name, rest, _ := strings.Cut(b.declared(t).docs[t.Name()], " ")
	return strings.TrimSpace(name + " " + inFileTerms(rest, t))
}

func (b *builder) constants(t reflect.Type) []string { return b.declared(t).constants[t.Name()] }

var goName = regexp.MustCompile(`\b[A-Z]\w*`)

// inFileTerms replaces the Go names of a struct's fields with those that a file uses.
func inFileTerms(comment string, t reflect.Type) string {
	if t.Kind() != reflect.Struct {
		return comment
	}
	return goName.ReplaceAllStringFunc(comment, func(word string) string {
		f, _ := t.FieldByName(word)
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			return "`" + name + "`"
		}
		return word
	})
}

// used returns the definitions that a schema reaches, which are fewer than were built if fields
// have been taken out of it.
func (b *builder) used(root *jsonschema.Schema) map[string]*jsonschema.Schema {
	reached := map[string]*jsonschema.Schema{}
	for queue := []*jsonschema.Schema{root}; len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		if s == nil {
			continue
		}
		if name, isRef := strings.CutPrefix(s.Ref, defsPrefix); isRef && reached[name] == nil {
			reached[name] = b.defs[name]
			queue = append(queue, reached[name])
		}
		queue = slices.AppendSeq(append(append(queue, s.Items, s.AdditionalProperties), s.AnyOf...), maps.Values(s.Properties))
	}
	return reached
}
