// Package strictyaml reads a YAML or JSON file into a struct, by its json tags. It forgives how the
// file was saved and nothing in what it says, and reports every problem with its line and a fix.
//
// The field's type decides what a value means, never the value's looks: a string gets the text as
// written, be it 1.10 or true, a number may be quoted, and a boolean may be yes or no. A field with
// no value is an empty list, map or section. Anywhere else, a missing value is a problem.
//
// A type has forms of its own in two ways. If it implements Scalar, it may be written as one value.
// If it is a struct with a field tagged `written:"list"`, it is written as that list and not as a map.
// A field tagged `written:"shell"` holds a line for a shell, in which more slips can be told.
//
// A slip is read as YAML says, with a warning. Only in a field tagged `written:"bound"` is it a problem: what
// that holds forbids or hides something, and would not if it were misread.
package strictyaml

import (
	"bytes"
	"reflect"
	"slices"
	"sync"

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
	if crowded(data) {
		oneCrowd.Lock()
		defer oneCrowd.Unlock()
	}
	text, root, problem := parse(data, d.Warn)
	if problem != nil {
		problem.File = filename
		return d.Positions, Problems{*problem}
	}
	d.text = text
	d.value(root, "", reflect.ValueOf(target).Elem())
	if d.work > maxWork {
		return d.Positions, Problems{{
			File:    filename,
			Line:    d.lastLine,
			Message: "the file holds too many values, counting each use of an alias",
			Fix:     "use fewer, and no alias inside its own anchor",
		}}
	}
	return d.Positions, d.Locate(d.problems)
}

// oneCrowd lets a server read only one crowded file at a time. The parser makes a tree of a whole file before any of
// it can be judged, and that of a file of nothing but one-letter values takes a few hundred times its size.
var oneCrowd sync.Mutex

// crowded reports whether a file could hold far more values than any that is written in earnest.
func crowded(data []byte) bool {
	const most = 10_000
	marks := 0
	for _, mark := range []byte(",-:?\n\r") {
		marks += bytes.Count(data, []byte{mark})
	}
	return marks > most
}

type decoder struct {
	Positions
	problems    Problems
	work, depth int
	// bound is set within a field that is tagged so.
	bound bool
	// lastLine is how far decoding has come.
	lastLine int
	text     []byte
	// widths has the number of characters on each line of text, once firstLine has needed it.
	widths []int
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
	return d.goesOn()
}

func (d *decoder) goesOn() bool { return d.work <= maxWork && len(d.problems) <= MaxProblems }

func unalias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (d *decoder) value(n *yaml.Node, field string, v reflect.Value) {
	d.depth++
	defer func() { d.depth-- }()
	if d.work <= maxWork {
		d.lastLine = max(d.lastLine, n.Line)
	}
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
	if v.Kind() == reflect.String && !isNull(n) {
		// It may well be a comment, so even a bound is read.
		d.warn(n, field, lostNumber(n))
	}
	switch {
	case hasOwnTag(n):
		d.report(n.Line, field, "YAML reads "+Quote(n.Tag)+" as a tag", "put quotes around a value that starts with !")
	case isNull(n):
		d.report(d.Line(field), field, "has no value", missingFix(n, v))
	case d.refuses(n, field, slip(n)):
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
	for i := 0; i < len(n.Content) && d.goesOn(); i++ {
		item := Index(field, i)
		d.lines[item] = n.Content[i].Line
		d.work += int(v.Type().Elem().Size())
		v.Grow(1)
		v.SetLen(i + 1)
		if !d.refuses(n.Content[i], item, d.runOn(n, n.Content[i])) {
			d.value(n.Content[i], item, v.Index(i))
		}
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
			d.unknown(e, names)
			continue
		}
		d.lines[e.field] = e.line
		written, outer := v.Type().FieldByIndex(indexes[i]).Tag.Get("written"), d.bound
		d.bound = outer || written == "bound"
		switch target, value := v.FieldByIndex(indexes[i]), unalias(e.value); {
		case isNull(value) && setEmpty(target):
		case d.goesOn() && written == "shell" && d.refusesCommand(value, e.field):
		default:
			d.value(e.value, e.field, target)
		}
		d.bound = outer
	}
}
