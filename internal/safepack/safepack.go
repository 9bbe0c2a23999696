// Package safepack reads msgpack that may be damaged or hostile.
//
// The decoder believes every length that it reads, and recurses without a bound: five bytes can make it
// allocate gigabytes. So each document is first walked here, with no recursion and no allocation.
package safepack

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
)

const (
	// MaxSize is the largest message that a NATS server can be set to take.
	MaxSize = 64 << 20
	// MaxDepth bounds how far lists and maps lie within each other.
	MaxDepth = 64

	// One byte can stand for an empty struct of hundreds. So what a document's lists, maps and pointers take
	// in memory is bounded by a multiple of its size, which is well above that of the tersest real job.
	memoryPerByte = 32
	memoryFloor   = 256 << 10
)

// Unmarshal checks a document, and then decodes it. A field's name is that of its msgpack tag, or else
// of its json tag.
func Unmarshal[T any](data []byte, into *T) error { return UnmarshalUpTo(MaxSize, data, into) }

// UnmarshalUpTo is Unmarshal with another bound on the size, for a document that is no message.
func UnmarshalUpTo[T any](size int, data []byte, into *T) error {
	if err := checkUpTo(size, data, shapeFor[T]()); err != nil {
		return err
	}
	decoder := msgpack.NewDecoder(bytes.NewReader(data))
	decoder.SetCustomStructTag("json")
	return decoder.Decode(into)
}

// level is a list or a map that the walk is within.
type level struct {
	shape *shape
	keyed bool
	// left counts its keys and values that are still to come, and item is the shape of the next value.
	left int
	item *shape
}

// check requires exactly one value, which is safe to decode into a type of that shape.
func check(data []byte, root *shape) error { return checkUpTo(MaxSize, data, root) }

func checkUpTo(size int, data []byte, root *shape) error {
	if len(data) > size {
		return fmt.Errorf("the msgpack is larger than %d MiB", size>>20)
	}
	var (
		s      = scanner(data)
		memory = memoryFloor + memoryPerByte*len(data)
		levels = [MaxDepth + 1]level{{left: 1, item: root}}
	)
	for depth := 0; depth >= 0; {
		in := &levels[depth]
		if in.left == 0 {
			depth--
			continue
		}
		t, err := s.next()
		if err != nil {
			return err
		}
		into := in.place(t)
		if !into.takes(t.kind) {
			return errors.New("the msgpack has a value of the wrong type")
		}
		if memory -= into.memory(t); memory < 0 {
			return errors.New("the msgpack would take far more memory than its size")
		}
		if t.kind == list || t.kind == record {
			if depth++; depth > MaxDepth {
				return fmt.Errorf("the msgpack is nested more than %d deep", MaxDepth)
			}
			levels[depth] = level{shape: into, keyed: t.kind == record, left: t.values, item: into.item}
		}
	}
	if len(s) > 0 {
		return errors.New("the msgpack goes on after its end")
	}
	return nil
}

// place counts a token off, and returns the shape that it will be decoded into.
func (l *level) place(t token) *shape {
	l.left--
	if isKey := l.keyed && l.left%2 == 1; !isKey {
		return l.item
	}
	if l.shape.kind == reflect.Struct {
		if l.item = l.shape.fields[string(t.data)]; l.item == nil {
			l.item = skipped
		}
	}
	return skipped
}
