package strictyaml

// Word processors, chat programs and input methods put characters in a file that only look like its punctuation.

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// openingQuotes leaves out ’, which is also an apostrophe.
const openingQuotes = "“”„‘‚"

// oddSpace reports whether a character looks like a space, and is none to YAML or a shell.
func oddSpace(r rune) bool { return r >= utf8.RuneSelf && unicode.Is(unicode.Zs, r) }

func invisible(r rune) bool { return r >= utf8.RuneSelf && unicode.In(r, unicode.Zs, unicode.Cf) }

// lookalike names a character that passes for punctuation, and says what to do. For any other it returns "".
func lookalike(r rune) (name, fix string) {
	switch {
	case r < utf8.RuneSelf:
		return "", ""
	case r == '\u00a0' || r == '\u202f':
		name, fix = "no-break space", "type a plain space in its place"
	case oddSpace(r):
		name, fix = "unusual space", "type a plain space in its place"
	case r == '\ufeff':
		name, fix = "byte-order mark", "remove it"
	case invisible(r):
		name, fix = "invisible character", "remove it"
	case strings.ContainsRune(openingQuotes, r):
		name, fix = "curly quote "+string(r), "type a straight quote in its place"
	case strings.ContainsRune("–—‑−•", r):
		name, fix = "character "+string(r), "type - in its place"
	case strings.ContainsRune("：，［］｛｝－＃＂", r):
		const toASCII = '：' - ':'
		name, fix = "full-width "+string(r), "type "+string(r-toASCII)+" in its place"
	default:
		return "", ""
	}
	return fmt.Sprintf("the %s (%U)", name, r), fix
}

// lookalikeFix is the fix for text that made no sense, if it holds a character that may be why.
func lookalikeFix(text string) string {
	for _, r := range text {
		if name, fix := lookalike(r); name != "" {
			return "it holds " + name + ": " + fix
		}
	}
	return ""
}

// foreignLetter names the first letter that is not ASCII, since it may look just like one that is.
func foreignLetter(word string) string {
	for _, r := range word {
		if r >= utf8.RuneSelf && unicode.IsLetter(r) {
			return fmt.Sprintf(" The letter %c here is %U", r, r)
		}
	}
	return ""
}
