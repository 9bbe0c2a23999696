package strictyaml

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
)

// parse returns the root of a file's one document.
func parse(data []byte) (*yaml.Node, *Problem) {
	if len(data) > MaxFileSize {
		return nil, &Problem{
			Message: fmt.Sprintf("the file is larger than %dKiB", MaxFileSize>>10),
			Fix:     "move long scripts and data into files of their own",
		}
	}
	text, problem := plainText(data)
	if problem != nil {
		return nil, problem
	}
	if json.Valid(text) {
		return parseJSON(text)
	}
	return parseYAML(text)
}

func parseYAML(text []byte) (*yaml.Node, *Problem) {
	// The library refuses this directive. The versions differ in how they guess types, and we never guess.
	if rest, found := bytes.CutPrefix(text, []byte("%YAML 1.2")); found {
		text = append([]byte("%YAML 1.1"), rest...)
	}
	var root *yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &Problem{Message: "the file is empty"}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxProblem(text, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
			// A stray marker before or after the content.
		case root != nil:
			return nil, &Problem{Line: document.Line, Message: "a second document starts here", Fix: "keep one document in a file"}
		default:
			root = document.Content[0]
		}
	}
}

func syntaxProblem(text []byte, err error) *Problem {
	var syntax *yaml.LoadError
	if !errors.As(err, &syntax) {
		return &Problem{Message: "not valid YAML or JSON: " + err.Error()}
	}
	lines := strings.Split(strings.TrimRight(string(text), "\n"), "\n")
	number := min(max(syntax.Mark.Line, 1), len(lines))
	line := lines[number-1]
	if indent := line[:len(line)-len(strings.TrimLeft(line, " \t-"))]; strings.Contains(indent, "\t") && !isFlow(text) {
		return &Problem{Line: number, Message: "the line is indented with a tab, which YAML forbids", Fix: "indent with spaces"}
	}
	message := fmt.Sprintf("not valid YAML or JSON: %.200s", syntax.Message)
	if start := syntax.ContextMark.Line; start > 0 && start < number {
		message += fmt.Sprintf(" (%s that starts on line %d)", syntax.ContextMsg, start)
	}
	return &Problem{Line: number, Message: message, Fix: syntaxFix(line, lines[max(number-2, 0)])}
}

// isFlow reports whether the text is written in braces like JSON, where tabs do no harm.
func isFlow(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) }

// syntaxFix guesses at the mistake from the look of the line. The parser often notices one only on
// the line after.
func syntaxFix(line, before string) string {
	starts := func(mark string) bool {
		return strings.HasPrefix(strings.TrimSpace(line), mark) || strings.HasPrefix(strings.TrimSpace(before), mark)
	}
	switch {
	case starts("```"):
		return "remove the ``` lines around the content"
	case starts("//") || starts("/*"):
		return "start a comment with #"
	case strings.Contains(before+line, "\u00a0"):
		return "replace the no-break space (U+00A0) on or above this line with a plain one"
	case strings.Contains(line, " *.") || strings.Contains(line, " **") || strings.Contains(line, "[*"):
		return "put quotes around a value that starts with *"
	case strings.Count(line, ": ") > 1 && !strings.Contains(line, "{"):
		return `put quotes around a value that holds ": "`
	}
	return "check the indentation, quotes, commas and brackets here"
}

// parseJSON exists because YAML parsers refuse or change some valid JSON: surrogate pairs, long
// keys, and characters that YAML takes for line breaks.
func parseJSON(text []byte) (*yaml.Node, *Problem) {
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	document := &yaml.Node{}
	open := []*yaml.Node{document}
	line, offset := 1, int64(0)
	for len(document.Content) == 0 || len(open) > 1 {
		token, err := tokens.Token()
		if err != nil {
			return nil, &Problem{Line: line, Message: "not valid JSON: " + err.Error()}
		}
		line += bytes.Count(text[offset:tokens.InputOffset()], []byte("\n"))
		offset = tokens.InputOffset()

		node := &yaml.Node{Kind: yaml.ScalarNode, Tag: strTag, Line: line}
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			node.Kind = yaml.MappingNode
		case json.Delim('['):
			node.Kind = yaml.SequenceNode
		case nil:
			node.Tag = nullTag
		default:
			node.Value = fmt.Sprint(token)
		}
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
	return document.Content[0], nil
}

const (
	strTag   = "!!str"
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == nullTag }

// hasOwnTag reports whether the value starts with "!", which YAML would cut from it.
func hasOwnTag(n *yaml.Node) bool {
	return n.Tag == "!" || n.Style&yaml.TaggedStyle != 0 && n.Tag != strTag
}
