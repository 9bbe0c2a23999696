package strictyaml

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// fieldsOf lists the names that a struct's fields have in a file, and where each is in the struct.
func fieldsOf(t reflect.Type) (names []string, indexes [][]int) {
	for i := range t.NumField() {
		f := t.Field(i)
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct:
			inner, places := fieldsOf(f.Type)
			names = append(names, inner...)
			for _, place := range places {
				indexes = append(indexes, append([]int{i}, place...))
			}
		case f.IsExported() && name != "-":
			names, indexes = append(names, cmp.Or(name, f.Name)), append(indexes, f.Index)
		}
	}
	return names, indexes
}

// listOf returns the slice that a list fills, or the zero Value if v is not written as a list.
func listOf(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Slice {
		return v
	}
	if v.Kind() == reflect.Struct {
		for i := range v.NumField() {
			if v.Type().Field(i).Tag.Get("written") == "list" {
				return v.Field(i)
			}
		}
	}
	return reflect.Value{}
}

func takesScalar(v reflect.Value) bool {
	_, own := v.Addr().Interface().(Scalar)
	return own || v.Kind() == reflect.String || v.Kind() == reflect.Bool || v.CanInt() || v.CanUint() || v.CanFloat()
}

// setEmpty reads a field with no value as an empty list, map or section, and reports whether v is
// one. A list is left empty and not nil, so that it cannot be taken for one that has a default.
func setEmpty(v reflect.Value) bool {
	switch {
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		return true
	case v.Kind() == reflect.Map:
		return true
	}
	return v.Kind() == reflect.Struct && !takesScalar(v)
}

// unknown reports a key that is none of a struct's.
func (d *decoder) unknown(e entry, names []string) {
	name, _, _ := strings.Cut(e.key, ":")
	fix := cmp.Or(lookalikeFix(e.key), Suggest(e.key, names))
	switch {
	case e.field == "$schema":
		return // It is how a JSON file tells an editor what it is.
	case slices.Contains(names, name):
		fix = spaceAfterColon
	case e.value.Anchor != "" && nearest(e.key, names) == "":
		fix = "a field cannot be there only for its anchor: put &" + e.value.Anchor + " where the value is first used"
	case e.key == "set" && slices.Contains(names, "host"):
		fix = "write a host set with no space, as in set:npm"
	}
	d.report(e.line, e.field, "unknown field", fix)
}

func missingFix(n *yaml.Node, v reflect.Value) string {
	if v.Kind() == reflect.String && n.Value != "" && unquoted(n) {
		return "YAML reads " + n.Value + " as none, so put it in quotes if it is text"
	}
	if v.Kind() == reflect.String {
		return `give one, write "" for empty text, or remove it (# starts a comment)`
	}
	return "give one, or remove it"
}

// mismatch reports a value, list or map where another of the three belongs.
func (d *decoder) mismatch(n *yaml.Node, field string, v reflect.Value) {
	var wanted []string
	if takesScalar(v) {
		wanted = append(wanted, "a single value")
	}
	fix := "if it is text, put quotes around it"
	switch {
	case listOf(v).IsValid():
		wanted = append(wanted, "a list")
		if !takesScalar(v) {
			fix = `start each item with "- ", or put them in [ ]`
		}
	case v.Kind() == reflect.Map:
		wanted, fix = append(wanted, "a map"), `write "name: value" pairs`
	case v.Kind() == reflect.Struct:
		names, _ := fieldsOf(v.Type())
		wanted, fix = append(wanted, "a map"), `write "name: value" pairs, with names from `+strings.Join(names, ", ")
	}
	found := Quote(n.Value)
	switch n.Kind {
	case yaml.ScalarNode:
		if unspaced(n.Value) && !listOf(v).IsValid() {
			fix = spaceAfterColon
		}
		fix = cmp.Or(lookalikeFix(n.Value), fix)
	case yaml.SequenceNode:
		found = "a list"
	case yaml.MappingNode:
		found = "a map"
		if len(n.Content) > 0 {
			fix = cmp.Or(lookalikeFix(n.Content[0].Value), fix)
		}
	}
	d.report(cmp.Or(d.lines[field], n.Line), field, "expected "+strings.Join(wanted, " or ")+", found "+found, fix)
}
