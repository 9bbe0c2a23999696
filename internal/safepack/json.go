package safepack

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// IsMap reports whether data starts as a msgpack map does. No text in UTF-8 that is JSON starts so.
func IsMap(data []byte) bool {
	return len(data) > 0 && (msgpcode.IsFixedMap(data[0]) || data[0] == msgpcode.Map16 || data[0] == msgpcode.Map32)
}

// Field returns the text or the integer that a map has under a key, or nothing. It reads no further than
// it must, so it also serves for a document that is refused.
func Field(data []byte, key string) string {
	s := scanner(data)
	if !IsMap(data) {
		return ""
	}
	root, _ := s.next() // one that is cut short has no values
	for range root.values / 2 {
		name, err := s.next()
		if err != nil || s.skip(name.values) != nil {
			break
		}
		value, err := s.next()
		if err == nil && name.kind == text && string(name.data) == key {
			return value.plain()
		}
		if err != nil || s.skip(value.values) != nil {
			break
		}
	}
	return ""
}

// plain writes a text or an integer.
func (t token) plain() string {
	switch t.kind {
	case text:
		return string(t.data)
	case unsigned:
		return strconv.FormatUint(bigEndian(t.data), 10)
	case signed:
		spare := 64 - 8*len(t.data)
		return strconv.FormatInt(int64(bigEndian(t.data))<<spare>>spare, 10)
	default:
		return ""
	}
}

// ToJSON writes a document as JSON. What JSON cannot say exactly is an error that names the field.
func ToJSON(data []byte) ([]byte, error) {
	if err := check(data, skipped); err != nil {
		return nil, err
	}
	w := writer{scanner: data}
	if err := w.value(); err != nil {
		return nil, strictyaml.Problem{Field: w.field(), Message: err.Error()}
	}
	return w.out, nil
}

// writer reads a document that was checked, so it may recurse, and its scanner cannot fail.
type writer struct {
	scanner
	out []byte
	// path leads to the value in hand, and after an error to the one at fault.
	path []step
}

// step is a key of a map or, if index is not negative, an item of a list.
type step struct {
	key   string
	index int
}

func (w *writer) field() (field string) {
	for _, s := range w.path {
		if s.index < 0 {
			field = strictyaml.Key(field, s.key)
		} else {
			field = strictyaml.Index(field, s.index)
		}
	}
	return field
}

func (w *writer) value() error {
	switch t, _ := w.next(); t.kind {
	case null:
		w.out = append(w.out, "null"...)
	case boolean:
		w.out = strconv.AppendBool(w.out, t.data[0] == msgpcode.True)
	case unsigned, signed:
		w.out = append(w.out, t.plain()...)
	case float:
		return w.float(t)
	case text:
		return w.text(t)
	case blob:
		return errors.New("is binary data; send text as a string, and upload a file to name it by its digest")
	case extension:
		return errors.New("is an extension type, such as a timestamp; send it as a string")
	case list:
		return w.list(t)
	case record:
		return w.record(t)
	}
	return nil
}

// float keeps the fraction of a whole number, since a field that takes text gets a number as it is written.
func (w *writer) float(t token) error {
	f := math.Float64frombits(bigEndian(t.data))
	if len(t.data) == 4 {
		f = float64(math.Float32frombits(uint32(bigEndian(t.data))))
	}
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return fmt.Errorf("is %v; send a finite number", f)
	}
	format := byte('f')
	if size := math.Abs(f); size >= 1e21 || size != 0 && size < 1e-6 {
		format = 'e'
	}
	number := strconv.FormatFloat(f, format, -1, 8*len(t.data))
	if !strings.ContainsAny(number, ".e") {
		number += ".0"
	}
	w.out = append(w.out, number...)
	return nil
}

func (w *writer) text(t token) error {
	if !utf8.Valid(t.data) {
		return errors.New("has text that is not UTF-8")
	}
	// An encoder, unlike json.Marshal, can leave the & and > of a shell command at one byte each.
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(string(t.data))
}

// Write takes a line from a json.Encoder.
func (w *writer) Write(line []byte) (int, error) {
	w.out = append(w.out, line[:len(line)-1]...)
	return len(line), nil
}

func (w *writer) list(t token) error {
	w.out = append(w.out, '[')
	for i := range t.values {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		if err := w.within(step{index: i}); err != nil {
			return err
		}
	}
	w.out = append(w.out, ']')
	return nil
}

func (w *writer) record(t token) error {
	w.out = append(w.out, '{')
	seen := map[string]bool{}
	for i := range t.values / 2 {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		key, _ := w.next()
		name := string(key.data)
		switch {
		case key.kind != text:
			return errors.New("has a key that is not a string")
		case seen[name]:
			return fmt.Errorf("has the key %s twice", strictyaml.Quote(name))
		}
		seen[name] = true
		if err := w.text(key); err != nil {
			return err
		}
		w.out = append(w.out, ':')
		if err := w.within(step{key: name, index: -1}); err != nil {
			return err
		}
	}
	w.out = append(w.out, '}')
	return nil
}

func (w *writer) within(s step) error {
	w.path = append(w.path, s)
	if err := w.value(); err != nil {
		return err
	}
	w.path = w.path[:len(w.path)-1]
	return nil
}
