// Package strictyaml reads a YAML or JSON file into a struct, by its json tags. It forgives how the
// file was saved and nothing in what it says, and reports every problem with its line and a fix.
//
// The field's type decides what a value means, never the value's looks: a string gets the text as
// written, be it 1.10 or true, a number may be quoted, and a boolean may be yes or no. A field with
// no value is an empty list, map or section. Anywhere else, a missing value is a problem.
//
// A type has forms of its own in two ways. If it implements Scalar, it may be written as one value.
// If it is a struct with a field tagged `written:"list"`, it is written as that list and not as a map.
package strictyaml

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	// MaxFileSize is the most bytes that Decode reads.
	MaxFileSize = 512 << 10

	maxDepth = 32
	// maxWork bounds what aliases can multiply. A value costs valueCost, the length of its path, and
	// textCost a byte, so that a file's text can grow to at most twice MaxFileSize.
	maxWork   = 2 * MaxFileSize * textCost
	valueCost = 32
	textCost  = 16
)

// Scalar is a type that can be written as one value. An error that is a Problem keeps its Fix.
type Scalar interface {
	Set(text string) error
}

// Decode fills the value that target points to. What the file does not mention is left as it was,
// and so is a value that has a problem. A problem with no Field concerns the whole file.
func Decode(filename string, data []byte, target any) (Positions, Problems) {
	d := decoder{Positions: Positions{file: filename, lines: map[string]int{}}}
	root, problem := parse(data)
	if problem != nil {
		problem.File = filename
		return d.Positions, Problems{*problem}
	}
	d.value(root, "", reflect.ValueOf(target).Elem())
	if d.work > maxWork {
		return d.Positions, Problems{{
			File:    filename,
			Message: "the file holds too many values, counting each use of an alias",
			Fix:     "use fewer, and no alias inside its own anchor",
		}}
	}
	return d.Positions, d.Locate(d.problems)
}

type decoder struct {
	Positions
	problems    Problems
	work, depth int
}

func (d *decoder) report(line int, field, message, fix string) {
	d.problems.Add(Problem{File: d.file, Line: line, Field: field, Message: message, Fix: fix})
}

// afford charges for a visit to a node, and reports whether decoding may go on.
func (d *decoder) afford(n *yaml.Node, field string) bool {
	d.work += textCost*len(n.Value) + len(field) + valueCost
	if d.depth > maxDepth {
		d.work += maxWork
	}
	return d.work <= maxWork
}

func unalias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (d *decoder) value(n *yaml.Node, field string, v reflect.Value) {
	d.depth++
	defer func() { d.depth-- }()
	if n = unalias(n); !d.afford(n, field) {
		return
	}
	for v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = v.Elem()
	}
	list := listOf(v)
	switch {
	case hasOwnTag(n):
		d.report(n.Line, field, "YAML reads "+Quote(n.Tag)+" as a tag", "put quotes around a value that starts with !")
	case isNull(n):
		d.report(d.Line(field), field, "has no value", missingFix(v))
	case n.Kind == yaml.ScalarNode && takesScalar(v):
		d.scalar(n, field, v)
	case n.Kind == yaml.SequenceNode && list.IsValid():
		d.list(n, field, list)
	case n.Kind == yaml.MappingNode && v.Kind() == reflect.Map:
		d.dictionary(n, field, v)
	case n.Kind == yaml.MappingNode && v.Kind() == reflect.Struct && !list.IsValid():
		d.record(n, field, v)
	default:
		d.mismatch(n, field, v)
	}
}

func (d *decoder) list(n *yaml.Node, field string, v reflect.Value) {
	v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	for i := 0; i < len(n.Content) && d.work <= maxWork; i++ {
		item := Index(field, i)
		d.lines[item] = n.Content[i].Line
		d.work += int(v.Type().Elem().Size())
		v.Grow(1)
		v.SetLen(i + 1)
		d.value(n.Content[i], item, v.Index(i))
	}
}

func (d *decoder) dictionary(n *yaml.Node, field string, v reflect.Value) {
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for _, e := range d.entries(n, field) {
		item := reflect.New(v.Type().Elem()).Elem()
		d.lines[e.field] = e.line
		d.value(e.value, e.field, item)
		v.SetMapIndex(reflect.ValueOf(e.key).Convert(v.Type().Key()), item)
	}
}

func (d *decoder) record(n *yaml.Node, field string, v reflect.Value) {
	names, indexes := fieldsOf(v.Type())
	for _, e := range d.entries(n, field) {
		i := slices.Index(names, e.key)
		if i < 0 {
			d.report(e.line, e.field, "unknown field", Suggest(e.key, names))
			continue
		}
		d.lines[e.field] = e.line
		if target := v.FieldByIndex(indexes[i]); !isNull(unalias(e.value)) || !setEmpty(target) {
			d.value(e.value, e.field, target)
		}
	}
}

func (d *decoder) scalar(n *yaml.Node, field string, v reflect.Value) {
	if err := setScalar(v, n.Value); err != nil {
		problem := Problem{Message: err.Error()}
		errors.As(err, &problem)
		d.report(n.Line, field, problem.Message, problem.Fix)
	}
}

func setScalar(v reflect.Value, text string) error {
	if own, ok := v.Addr().Interface().(Scalar); ok {
		return own.Set(text)
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		b, ok := ParseBool(text)
		if !ok {
			return Problem{Message: Quote(text) + " is not a boolean", Fix: "write true or false"}
		}
		v.SetBool(b)
	case v.CanFloat():
		f, err := strconv.ParseFloat(strings.TrimSpace(text), v.Type().Bits())
		if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			return Problem{Message: Quote(text) + " is not a number", Fix: "write it like 2 or 0.5"}
		}
		v.SetFloat(f)
	default:
		return setInteger(v, text)
	}
	return nil
}

func setInteger(v reflect.Value, text string) error {
	// Some JSON writers give every number a fraction. A leading zero does not mean octal.
	i, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return Problem{Message: Quote(text) + " is not a whole number", Fix: "write digits only"}
	case err == nil && v.CanInt() && !v.OverflowInt(i):
		v.SetInt(i)
	case err == nil && v.CanUint() && i >= 0 && !v.OverflowUint(uint64(i)):
		v.SetUint(uint64(i))
	case v.CanUint():
		return Problem{Message: Quote(text) + " is out of range", Fix: fmt.Sprintf("write 0 to %d", uint64(1)<<min(v.Type().Bits(), 63)-1)}
	default:
		return Problem{Message: Quote(text) + " is out of range", Fix: "write a smaller number"}
	}
	return nil
}

// ParseBool reads true, yes and on, and false, no and off, in any case.
func ParseBool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}
