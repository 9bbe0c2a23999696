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

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/events"
)

// builder turns Go types into schemas. Each named type of this module becomes a definition.
type builder struct {
	root string
	// prefix is where a reference finds the definitions.
	prefix string
	// written is set for what Triplane writes, as against what it reads. A later release may add fields and values.
	written bool
	// optional is set if no field is required.
	optional bool
	packages map[string]declarations
	defs     map[string]*jsonschema.Schema
	names    map[reflect.Type]string
	err      error
}

func newBuilder(root, prefix string) *builder {
	return &builder{
		root:     root,
		prefix:   prefix,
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
	return &jsonschema.Schema{Ref: b.prefix + b.names[t]}
}

func (b *builder) shape(t reflect.Type) *jsonschema.Schema {
	if form := b.form(t); form != nil {
		return form
	}
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[json.RawMessage]() || t.Kind() == reflect.Interface:
		// Some OpenAPI tools take an empty schema to exclude null.
		return &jsonschema.Schema{Types: []string{"object", "array", "string", "number", "boolean", "null"}}
	case t.Implements(reflect.TypeFor[json.Marshaler]()), reflect.PointerTo(t).Implements(reflect.TypeFor[strictyaml.Scalar]()):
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
		return b.word(t)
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

// word returns the schema of a string type, with its constants.
func (b *builder) word(t reflect.Type) *jsonschema.Schema {
	s := enum(b.constants(t)...)
	if b.written && t != reflect.TypeFor[events.State]() {
		s.Enum, s.Examples = nil, s.Enum
	}
	return s
}

// record returns the schema of a struct, written as a map of its fields.
func (b *builder) record(t reflect.Type) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
	if !b.written {
		s.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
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
		always := !b.optional && !strings.Contains(options, "omit")
		property := b.field(t, f, always)
		property.Description = inFileTerms(b.declared(t).docs[t.Name()+"."+f.Name], t)
		if !b.written {
			b.helpEditors(property, f)
		}
		s.Properties[name], s.PropertyOrder = property, append(s.PropertyOrder, name)
		if always {
			s.Required = append(s.Required, name)
		}
	}
	return s
}

// field returns the schema of a struct's field, which may be one that is always written.
func (b *builder) field(t reflect.Type, f reflect.StructField, always bool) *jsonschema.Schema {
	s := b.fieldForm(t.String() + "." + f.Name)
	if s == nil {
		s = b.schema(f.Type)
	}
	nilable := slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, f.Type.Kind())
	switch {
	case !b.written || !always || !nilable || f.Type == reflect.TypeFor[json.RawMessage]():
	case s.Type != "":
		s.Type, s.Types = "", []string{s.Type, "null"}
	default:
		s = anyOf(s, &jsonschema.Schema{Type: "null"})
	}
	return s
}

// finish returns the text of a file, unless part of it could not be built.
func (b *builder) finish(file any) ([]byte, error) {
	text, err := json.MarshalIndent(file, "", "  ")
	return append(text, '\n'), errors.Join(b.err, err)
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
		if name, isRef := strings.CutPrefix(s.Ref, b.prefix); isRef && reached[name] == nil {
			reached[name] = b.defs[name]
			queue = append(queue, reached[name])
		}
		queue = slices.AppendSeq(append(append(queue, s.Items, s.AdditionalProperties), s.AnyOf...), maps.Values(s.Properties))
	}
	return reached
}
