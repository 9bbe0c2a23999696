package main

import (
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/triplane-run/triplane/pkg/contract"
)

// helpEditors gives a field with no comment that of its type, since an editor's list of fields shows only their own.
func (b *builder) helpEditors(property *jsonschema.Schema, f reflect.StructField) {
	t := f.Type
	for t.Name() == "" && t.Kind() != reflect.Struct && t.Kind() != reflect.Interface {
		t = t.Elem()
	}
	if property.Description == "" {
		property.Description = b.describe(t)
	}
}

// suggesting adds the values that an editor offers, where any other will do too.
func (b *builder) suggesting(s *jsonschema.Schema, values ...string) *jsonschema.Schema {
	if !b.written {
		s.Examples = enum(values...).Enum
	}
	return s
}

func hostSets() (entries []string) {
	for _, set := range contract.HostSets() {
		entries = append(entries, contract.SetPrefix+set.Name)
	}
	return entries
}
