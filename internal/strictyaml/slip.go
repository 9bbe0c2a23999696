package strictyaml

// A slip is text without quotes that is valid YAML, and that its author may well have meant in another way. Each
// rule here is narrow, and quotes around the text always get past it.

import (
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

const orQuote = ", or put the text in quotes to keep it"

// unquoted reports whether a node is a YAML value with no quotes, no tag, and no | or > before it.
func unquoted(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Style == 0 }

// slip finds one in any key or value.
func slip(n *yaml.Node) *Problem {
	switch {
	case !unquoted(n):
		return nil
	case strings.HasPrefix(n.Value, "// ") || strings.HasPrefix(n.Value, "/* "):
		return &Problem{Message: Quote(n.Value) + " is no comment to YAML or JSON", Fix: "start a comment with #" + orQuote}
	}
	return strayCharacter(n.Value)
}

func (d *decoder) warn(n *yaml.Node, field string, slip *Problem) {
	if slip != nil {
		d.Warn(Problem{Line: n.Line, Field: field, Message: slip.Message, Fix: slip.Fix})
	}
}

// refuses takes a slip, if there is one, and reports whether the value must be left unread.
func (d *decoder) refuses(n *yaml.Node, field string, slip *Problem) bool {
	if slip != nil && d.bound {
		d.report(n.Line, field, slip.Message, slip.Fix)
		return true
	}
	d.warn(n, field, slip)
	return false
}

// Backspace finds the slip of a regular expression that was written in double quotes.
func Backspace(pattern string) *Problem {
	if !strings.Contains(pattern, "\b") {
		return nil
	}
	return &Problem{Message: `holds a backspace, which is what \b is inside double quotes`, Fix: "use single quotes"}
}

// strayCharacter finds a lookalike where it would have been punctuation. Among the letters of another script it is
// left alone.
func strayCharacter(text string) *Problem {
	first, size := utf8.DecodeRuneInString(text)
	last, lastSize := utf8.DecodeLastRuneInString(text)
	switch {
	case first != utf8.RuneError && strings.ContainsRune(openingQuotes, first) && !opensWithQuotation(text):
		return characterSlip("starts with", first)
	case invisible(first) && (size == len(text) || text[size] < utf8.RuneSelf || strings.HasPrefix(text[size:], text[:size])):
		return characterSlip("starts with", first)
	case invisible(last) && (len(text) > lastSize && text[len(text)-lastSize-1] < utf8.RuneSelf || strings.HasSuffix(text[:len(text)-lastSize], string(last))):
		return characterSlip("ends with", last)
	}
	return nil
}

// opensWithQuotation tells prose that goes on after its quotation from a value that was meant to be in quotes.
func opensWithQuotation(text string) bool {
	const closingQuotes = "”“’‘"
	_, size := utf8.DecodeRuneInString(text)
	return strings.ContainsAny(strings.TrimRight(text[size:], closingQuotes), closingQuotes)
}

func characterSlip(where string, r rune) *Problem {
	name, fix := lookalike(r)
	return &Problem{Message: where + " " + name, Fix: fix + orQuote}
}

// lostNumber finds text such as "Fix issue #12", whose number YAML takes for a comment.
func lostNumber(n *yaml.Node) *Problem {
	number, words, _ := strings.Cut(strings.TrimPrefix(n.LineComment, "#"), " ")
	if !unquoted(n) || number == "" || strings.Trim(number, "0123456789") != "" || words != "" && !strings.Contains(n.Value, " ") {
		return nil
	}
	return &Problem{Message: "YAML takes " + Quote(n.LineComment) + " for a comment", Fix: "put the whole value in quotes, or a space after the #"}
}

// runOn finds an item of a list that takes in the next one.
func (d *decoder) runOn(list, item *yaml.Node) *Problem {
	// Programs that write YAML break a line only once it is this long.
	const foldedAt = 80
	if !unquoted(item) || !strings.Contains(item.Value, " ") {
		return nil
	}
	start, next, spans := d.firstLine(item)
	switch {
	case !spans || item.Column+len(start) >= foldedAt:
		return nil
	case strings.HasPrefix(next, "- "):
		return &Problem{Message: "the next line is indented further, so YAML joins the two into " + Quote(item.Value), Fix: "line up the dashes"}
	case list.Style == yaml.FlowStyle && !strings.Contains(start, " "):
		return &Problem{Message: "no comma ends the line, so YAML joins it and the next into " + Quote(item.Value), Fix: "add the comma"}
	}
	return nil
}

// firstLine splits an unquoted value that goes on over several lines after the first.
func (d *decoder) firstLine(n *yaml.Node) (start, rest string, spans bool) {
	if d.widths == nil {
		for line := range strings.Lines(string(d.text)) {
			d.widths = append(d.widths, utf8.RuneCountInString(strings.TrimRight(line, " \t\n")))
		}
	}
	if n.Line < 1 || n.Line > len(d.widths) {
		return "", "", false
	}
	width := d.widths[n.Line-1] - (n.Column - 1)
	for at := range n.Value {
		if width == 0 {
			return n.Value[:at], strings.TrimLeft(n.Value[at:], " \n"), true
		}
		width--
	}
	return "", "", false
}

// refusesCommand looks at a line for a shell that is written without quotes. It refuses one that a comment cuts off
// inside the shell's quotes, which no shell would run.
func (d *decoder) refusesCommand(n *yaml.Node, field string) bool {
	if !unquoted(n) {
		return false
	}
	switch stray, open := scanShell(n.Value); {
	case stray != 0:
		d.warn(n, field, characterSlip("the command holds", stray))
	case open != 0 && strings.ContainsRune(n.LineComment, open):
		cut := Problem{Message: "YAML takes " + Quote(n.LineComment) + " for a comment", Fix: "write run: | and the command on the next line"}
		// Quotes nest in a substitution, which scanShell does not follow.
		if !strings.Contains(n.Value, "$(") && !strings.Contains(n.Value, "`") {
			d.report(n.Line, field, cut.Message, cut.Fix)
			return true
		}
		d.warn(n, field, &cut)
	case strings.Contains(n.Value, `\ `):
		if start, _, spans := d.firstLine(n); spans && strings.HasSuffix(start, ` \`) {
			d.warn(n, field, &Problem{Message: `YAML joins these lines, so the shell takes the \ for an escaped space`, Fix: "write run: | and the command on the next lines"})
		}
	}
	return false
}

// scanShell returns the first lookalike of a space, a quote or a flag's dash that stands outside the shell's own
// quotes, or else the quote that is left open. What is printed may be prose, and so may what follows another script.
func scanShell(line string) (stray, open rune) {
	before, prose := ' ', false
	for at, r := range line {
		prose = prose || before == ' ' && (strings.HasPrefix(line[at:], "echo ") || strings.HasPrefix(line[at:], "printf "))
		switch {
		case before == '\\' && open != '\'':
			r = 0
		case open != 0:
			if r == open {
				open = 0
			}
		case r == '"' || r == '\'':
			open = r
		case prose, before >= utf8.RuneSelf:
		case oddSpace(r), r >= utf8.RuneSelf && strings.ContainsRune(openingQuotes, r):
			return r, 0
		case before == ' ' && (r == '–' || r == '—') && startsFlag(line[at+utf8.RuneLen(r):]):
			return r, 0
		}
		before = r
	}
	return 0, open
}

func startsFlag(s string) bool {
	return s != "" && (s[0] == '-' || 'a' <= s[0] && s[0] <= 'z' || 'A' <= s[0] && s[0] <= 'Z')
}
