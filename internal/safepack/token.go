package safepack

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

type kind uint8

const (
	null kind = iota
	boolean
	unsigned
	signed
	float
	text
	blob
	extension
	list
	record
)

// token is one scalar, or the head of a list or a map.
type token struct {
	kind kind
	// data is the content of a scalar, as it was written.
	data []byte
	// values counts what follows as part of a list or a map, keys included.
	values int
}

// form says what follows a code: a length of so many bytes, and content of that length plus a fixed one.
type form struct {
	kind          kind
	length, fixed int
}

var forms = map[byte]form{
	msgpcode.Bin8: {blob, 1, 0}, msgpcode.Bin16: {blob, 2, 0}, msgpcode.Bin32: {blob, 4, 0},
	msgpcode.Str8: {text, 1, 0}, msgpcode.Str16: {text, 2, 0}, msgpcode.Str32: {text, 4, 0},
	msgpcode.Float: {float, 0, 4}, msgpcode.Double: {float, 0, 8},
	msgpcode.Uint8: {unsigned, 0, 1}, msgpcode.Uint16: {unsigned, 0, 2}, msgpcode.Uint32: {unsigned, 0, 4}, msgpcode.Uint64: {unsigned, 0, 8},
	msgpcode.Int8: {signed, 0, 1}, msgpcode.Int16: {signed, 0, 2}, msgpcode.Int32: {signed, 0, 4}, msgpcode.Int64: {signed, 0, 8},
	// An extension has a byte for its type.
	msgpcode.Ext8: {extension, 1, 1}, msgpcode.Ext16: {extension, 2, 1}, msgpcode.Ext32: {extension, 4, 1},
	msgpcode.FixExt1: {extension, 0, 2}, msgpcode.FixExt2: {extension, 0, 3}, msgpcode.FixExt4: {extension, 0, 5},
	msgpcode.FixExt8: {extension, 0, 9}, msgpcode.FixExt16: {extension, 0, 17},
	msgpcode.Array16: {list, 2, 0}, msgpcode.Array32: {list, 4, 0},
	msgpcode.Map16: {record, 2, 0}, msgpcode.Map32: {record, 4, 0},
}

var errCut = errors.New("the msgpack is cut short, or declares a length that it does not have")

// scanner is the part of a document that is still to be read.
type scanner []byte

// next never returns a length that the rest of the document is too short for.
func (s *scanner) next() (token, error) {
	if len(*s) == 0 {
		return token{}, errCut
	}
	head := s.take(1)
	var f form
	switch code := head[0]; {
	case msgpcode.IsFixedNum(code):
		return token{kind: signed, data: head}, nil
	case code == msgpcode.True, code == msgpcode.False:
		return token{kind: boolean, data: head}, nil
	case code == msgpcode.Nil:
		return token{kind: null}, nil
	case msgpcode.IsFixedString(code):
		f = form{kind: text, fixed: int(code & msgpcode.FixedStrMask)}
	case msgpcode.IsFixedArray(code):
		f = form{kind: list, fixed: int(code & msgpcode.FixedArrayMask)}
	case msgpcode.IsFixedMap(code):
		f = form{kind: record, fixed: int(code & msgpcode.FixedMapMask)}
	default:
		if f = forms[code]; f.kind == null {
			return token{}, fmt.Errorf("%#x is not a code of msgpack", code)
		}
	}
	if len(*s) < f.length {
		return token{}, errCut
	}
	n := bigEndian(s.take(f.length)) + uint64(f.fixed)
	if f.kind == record {
		n *= 2
	}
	switch {
	case n > uint64(len(*s)): // a value takes a byte at the least
		return token{}, errCut
	case f.kind == list, f.kind == record:
		return token{kind: f.kind, values: int(n)}, nil
	}
	return token{kind: f.kind, data: s.take(int(n))}, nil
}

func (s *scanner) take(n int) []byte {
	taken := (*s)[:n]
	*s = (*s)[n:]
	return taken
}

// skip passes over so many values, however deep they are.
func (s *scanner) skip(values int) error {
	for ; values > 0; values-- {
		t, err := s.next()
		if err != nil {
			return err
		}
		values += t.values
	}
	return nil
}

func bigEndian(data []byte) uint64 {
	var wide [8]byte
	copy(wide[8-len(data):], data)
	return binary.BigEndian.Uint64(wide[:])
}
