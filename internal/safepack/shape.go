package safepack

import (
	"cmp"
	"reflect"
	"strings"
	"sync"
)

// shape is what the walk must know of a Go type.
type shape struct {
	kind reflect.Kind
	// pointee is the memory that a value takes because it lies behind a pointer, and each is what one item
	// of a slice or a map takes.
	pointee, each int
	item          *shape
	fields        map[string]*shape
}

// skipped is the shape of what the decoder passes over, or keeps as bytes.
var skipped = func() *shape {
	s := &shape{}
	s.item = s
	return s
}()

// takes refuses the two forms that the decoder would read otherwise than the walk: it takes a list for
// a struct's fields in order, and looks for a map inside an extension.
func (s *shape) takes(k kind) bool {
	return (s.kind != reflect.Struct || k != list) && (s.kind != reflect.Map || k != extension)
}

// memory is what the decoder allocates on meeting a token, besides copies of the document's own bytes.
func (s *shape) memory(t token) int {
	switch t.kind {
	case null:
		return 0
	case record:
		return s.pointee + s.each*t.values/2
	default:
		return s.pointee + s.each*t.values
	}
}

var shapes sync.Map // of *shape, by reflect.Type

func shapeFor[T any]() *shape {
	t := reflect.TypeFor[T]()
	known, ok := shapes.Load(t)
	if !ok {
		known, _ = shapes.LoadOrStore(t, builder{}.shape(t))
	}
	return known.(*shape)
}

// builder remembers each type that it has begun, since a type may hold itself.
type builder map[reflect.Type]*shape

func (b builder) shape(t reflect.Type) *shape {
	if s := b[t]; s != nil {
		return s
	}
	s := &shape{item: skipped}
	b[t] = s
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
		s.pointee += int(t.Size())
	}
	switch s.kind = t.Kind(); s.kind {
	case reflect.Slice, reflect.Array:
		s.each, s.item = int(t.Elem().Size()), b.shape(t.Elem())
	case reflect.Map:
		s.each, s.item = int(t.Key().Size()+t.Elem().Size()), b.shape(t.Elem())
	case reflect.Interface:
		s.each, s.item = int(t.Size()), s
	case reflect.Struct:
		s.fields = map[string]*shape{}
		for _, f := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(cmp.Or(f.Tag.Get("msgpack"), f.Tag.Get("json")), ",")
			if name != "-" && (f.IsExported() || f.Anonymous) {
				s.fields[cmp.Or(name, f.Name)] = b.shape(f.Type)
			}
		}
	}
	return s
}
