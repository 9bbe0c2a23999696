package strictyaml

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const saveAsUTF8 = "save the file as UTF-8"

// plainText returns a file's content as UTF-8 with no byte-order mark and with LF line ends.
func plainText(data []byte) ([]byte, *Problem) {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unmarked(data)), data) // damage becomes U+FFFD, and no error
	damaged := !bytes.HasSuffix(data, text) &&
		bytes.Count(text, []byte("\ufffd")) > bytes.Count(data, []byte("\xff\xfd"))+bytes.Count(data, []byte("\xfd\xff"))
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	return text, firstFault(text, func(r rune, raw []byte) (message, fix string) {
		switch {
		case r == utf8.RuneError && len(raw) == 1:
			return fmt.Sprintf("byte %#x is not UTF-8", raw[0]), saveAsUTF8
		case r == utf8.RuneError && damaged:
			return "the file is damaged UTF-16, or is not text", saveAsUTF8
		case r == 0:
			return "a zero byte, as in UTF-32", saveAsUTF8
		case r < ' ' && r != '\t' && r != '\n':
			return fmt.Sprintf("control character %U", r), "remove it, and " + saveAsUTF8
		}
		return "", ""
	})
}

// unmarked reads a file with no byte-order mark. YAML's rule is that a zero beside the first letter means UTF-16.
func unmarked(data []byte) transform.Transformer {
	switch {
	case len(data) < 2 || (data[0] == 0) == (data[1] == 0):
		return transform.Nop
	case data[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	default:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
}

// notYAML finds the characters that JSON allows, and YAML forbids.
func notYAML(text []byte) *Problem {
	return firstFault(text, func(r rune, _ []byte) (message, fix string) {
		if r >= 0x7f && r < 0xa0 && r != '\u0085' || r == 0xfffe || r == 0xffff {
			return fmt.Sprintf("control character %U", r), "remove it, and " + saveAsUTF8
		}
		return "", ""
	})
}

// firstFault returns the first character to which judge objects. It is not asked about printable ASCII.
func firstFault(text []byte, judge func(r rune, raw []byte) (message, fix string)) *Problem {
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRune(text[at:])
		if r < ' ' || r > '~' {
			if message, fix := judge(r, text[at:at+size]); message != "" {
				return &Problem{Line: lineAt(text, at), Message: message, Fix: fix}
			}
		}
		at += size
	}
	return nil
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
