package redact

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// shortestEncoded is the length from which a secret's base64 and hex are too long to occur by chance.
	shortestEncoded = 8
	// widestEscape bounds how many bytes an encoding spends on one byte of a secret.
	widestEscape = 8
	// unbroken is how many characters of an encoding must be seen before a line break may follow.
	unbroken = 4
)

func secretRules(secrets []Secret) []*rule {
	var rules []*rule
	for _, secret := range secrets {
		// A secret from a file often ends in a newline, which is gone wherever the secret is used.
		value := strings.TrimSpace(secret.Value)
		if value == "" {
			continue
		}
		forms := []*syntax.Regexp{escaped(value)}
		if len(value) >= shortestEncoded {
			forms = append(forms, wrapped(hex.EncodeToString([]byte(value)), anyCase))
			for alignment := range 3 {
				forms = append(forms, wrapped(base64Core(value, alignment), base64Digit))
			}
		}
		// With a rule for each form, a likely pair of bytes starts only the form that it belongs to.
		for _, form := range forms {
			r := newRule(knownSecret, secret.Name, form)
			r.reach = widestEscape * len(value)
			rules = append(rules, r)
		}
	}
	return rules
}

// escaped matches the value raw, and with any of its characters escaped for a URL or for JSON, since
// no two encoders escape the same ones.
func escaped(value string) *syntax.Regexp {
	var parts []*syntax.Regexp
	for len(value) > 0 {
		c, size := utf8.DecodeRuneInString(value)
		var percent, unit string
		for _, b := range []byte(value[:size]) {
			percent += fmt.Sprintf("%%%02x", b)
		}
		for _, u := range utf16.AppendRune(nil, c) {
			unit += fmt.Sprintf(`\u%04x`, u)
		}
		forms := []*syntax.Regexp{literal(string(c)), anyCase(percent), anyCase(unit)}
		if i := strings.IndexRune("\"\\/\b\f\n\r\t", c); i >= 0 {
			forms = append(forms, literal(`\`+`"\/bfnrt`[i:i+1]))
		}
		switch c {
		case ' ':
			forms = append(forms, literal("+"))
		case '\n':
			forms = append(forms, literal("\r\n")) // A terminal writes it so.
		}
		parts, value = append(parts, either(forms...)), value[size:]
	}
	return sequence(parts...)
}

// base64Core returns the digits that depend on the value alone, when that many bytes precede it.
func base64Core(value string, alignment int) string {
	digits := base64.RawStdEncoding.EncodeToString(append(make([]byte, alignment), value...))
	return digits[(alignment*8+5)/6 : (alignment+len(value))*8/6]
}

func base64Digit(digit string) *syntax.Regexp {
	switch digit {
	case "+":
		return either(literal("+"), literal("-"), anyCase("%2b"), anyCase(`\u002b`))
	case "/":
		return either(literal("/"), literal("_"), anyCase("%2f"), literal(`\/`))
	}
	return literal(digit)
}

// wrapped matches digits that may be broken into lines anywhere.
//
// Were a break allowed after the first digit, every line that ends in that letter would be held back
// until more output came. So when a break comes that early, the match starts after it.
func wrapped(digits string, digit func(string) *syntax.Regexp) *syntax.Regexp {
	lineBreak := parse(`(?:\r?\n[ \t]*|(?:\\r)?\\n)?`)
	lineStart := parse(`\b|^|\\n`)
	each := make([]*syntax.Regexp, len(digits))
	for i := range each {
		each[i] = digit(digits[i : i+1])
	}
	starts := []*syntax.Regexp{sequence(each[:unbroken]...)}
	for i := 1; i < unbroken; i++ {
		starts = append(starts, sequence(lineStart, sequence(each[i:unbroken]...)))
	}
	parts := []*syntax.Regexp{either(starts...)}
	for _, next := range each[unbroken:] {
		parts = append(parts, lineBreak, next)
	}
	return sequence(parts...)
}

func literal(s string) *syntax.Regexp { return &syntax.Regexp{Op: syntax.OpLiteral, Rune: []rune(s)} }

func anyCase(s string) *syntax.Regexp {
	re := literal(s)
	if strings.ContainsFunc(s, unicode.IsLetter) {
		re.Flags = syntax.FoldCase
	}
	return re
}

func either(forms ...*syntax.Regexp) *syntax.Regexp {
	return &syntax.Regexp{Op: syntax.OpAlternate, Sub: forms}
}

func sequence(parts ...*syntax.Regexp) *syntax.Regexp {
	return &syntax.Regexp{Op: syntax.OpConcat, Sub: parts}
}
