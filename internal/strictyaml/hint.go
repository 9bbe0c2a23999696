package strictyaml

// The parser says where it gave up. This file guesses at why, from the look of the line.

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

func syntaxProblem(text []byte, err error) *Problem {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &Problem{Message: "not valid YAML or JSON: " + err.Error()}
	}
	lines := strings.Split(strings.TrimRight(string(text), "\n"), "\n")
	number := min(max(syntax.Mark.Line, 1), len(lines))
	line := lines[number-1]
	if strings.Contains(syntax.Message, tooDeep(0).Message) {
		return tooDeep(number)
	}
	if indent := line[:len(line)-len(strings.TrimLeft(line, " \t-"))]; strings.Contains(indent, "\t") && !isFlow(text) {
		return &Problem{Line: number, Message: "the line is indented with a tab, which YAML forbids", Fix: "indent with spaces"}
	}
	message := fmt.Sprintf("not valid YAML or JSON: %.200s", syntax.Message)
	if start := syntax.ContextMark.Line; start > 0 && start < number {
		message += fmt.Sprintf(" (%s that starts on line %d)", syntax.ContextMsg, start)
	}
	fix := cmp.Or(syntaxFix(syntax.Message, line), earlierFix(lines[:number-1]), "check the indentation, quotes, commas and brackets here")
	return &Problem{Line: number, Message: message, Fix: fix}
}

// earlierFix looks at the lines above. The parser often notices a mistake only on the next, and a comment of another
// language later still.
func earlierFix(lines []string) string {
	for i, line := range slices.Backward(lines) {
		if fix := syntaxFix("", line); fix == commentWithHash || fix != "" && i == len(lines)-1 {
			return fmt.Sprintf("see line %d: %s", i+1, fix)
		}
	}
	return ""
}

const commentWithHash = "start a comment with #"

// isFlow reports whether the text is written in braces like JSON, where tabs do no harm.
func isFlow(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) }

func syntaxFix(message, line string) string {
	line = strings.TrimLeft(line, " \t")
	starts := func(mark string) bool { return strings.HasPrefix(line, mark) }
	key, value, paired := strings.Cut(strings.TrimPrefix(line, "- "), ": ")
	if !paired {
		key, value = "", key
	}
	switch {
	case starts("#"):
		return ""
	case starts("```"):
		return "remove the ``` lines around the content"
	case starts("<<<<<<<") || starts("=======") || starts(">>>>>>>"):
		return "resolve the merge conflict"
	case starts("//") || starts("/*") || strings.Contains(line, ", // ") || strings.Contains(line, "{ // "):
		return commentWithHash
	case strings.Contains(message, "escape") || strings.Contains(message, "hexadecimal"):
		return `inside double quotes \ starts an escape: use single quotes`
	case strings.Contains(message, "document start"):
		return "keep one document in a file, with nothing after it"
	case strings.Contains(line, " *.") || strings.Contains(line, " **") || strings.Contains(line, "[*") || strings.Contains(message, "unknown anchor"):
		return "put quotes around a value that starts with *, or define the anchor above with &"
	case strings.Contains(message, "cannot start any token") || strings.Contains(message, "comment or line break"):
		return "put quotes around a value that starts with a mark such as @, `, % or >"
	case !paired && unspaced(value):
		return spaceAfterColon
	case lookalikeFix(line) != "" && (!paired || lookalikeFix(key) != ""):
		return lookalikeFix(line)
	case strings.Count(line, ": ") > 1 && !strings.Contains(line, "{"):
		return `put quotes around a value that holds ": "`
	case paired && !strings.ContainsAny(key, `{"`) && overruns(value):
		return "a value that starts with a quote or a bracket ends where that is closed: put quotes around all of it"
	}
	return lookalikeFix(line)
}

// overruns reports whether a value has more after its quotes or brackets, as a shell command may.
func overruns(value string) bool {
	for _, marks := range []string{`""`, `''`, "[]", "{}"} {
		if rest, opens := strings.CutPrefix(value, marks[:1]); opens {
			_, after, closes := strings.Cut(rest, marks[1:])
			after = strings.TrimSpace(after)
			return closes && after != "" && !strings.ContainsAny(after[:1], "#,]}")
		}
	}
	return false
}

const spaceAfterColon = "put a space after the colon"

// unspaced reports whether text looks like a name and a value, as in retries:2.
func unspaced(text string) bool {
	name, value, found := strings.Cut(text, ":")
	return found && name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_") == "" &&
		value != "" && value[0] > ' ' && value[0] <= '~' && !strings.HasPrefix(value, "//")
}
