package strictyaml

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

const saveAsUTF8 = "save the file as UTF-8"

// plainText returns a file's content as UTF-8 with no byte-order mark and with LF line ends.
func plainText(data []byte) ([]byte, *Problem) {
	if order := utf16Order(data); order != nil {
		var ok bool
		if data, ok = fromUTF16(data, order); !ok {
			return nil, &Problem{Message: "the file is damaged UTF-16, or is not text", Fix: saveAsUTF8}
		}
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))

	line := 1
	for rest := data; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		switch {
		case r == '\n':
			line++
		case r == utf8.RuneError && size == 1:
			return nil, &Problem{Line: line, Message: fmt.Sprintf("byte %#x is not UTF-8", rest[0]), Fix: saveAsUTF8}
		case r < ' ' && r != '\t':
			return nil, &Problem{Line: line, Message: fmt.Sprintf("control character %U", r), Fix: "remove it, and " + saveAsUTF8}
		}
		rest = rest[size:]
	}
	return data, nil
}

// utf16Order recognises UTF-16 by its byte-order mark, or by the zero half of a first ASCII letter.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, bool) {
	text := make([]byte, 0, len(data)/2)
	for ; len(data) >= 2; data = data[2:] {
		r := rune(order.Uint16(data))
		if utf16.IsSurrogate(r) {
			if data = data[2:]; len(data) < 2 {
				return nil, false
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(data))); r == utf8.RuneError {
				return nil, false
			}
		}
		text = utf8.AppendRune(text, r)
	}
	return text, len(data) == 0
}
