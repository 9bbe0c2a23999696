package strictyaml

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// JSON returns, as UTF-8, a document that is JSON however it was saved. It is for what encoding/json reads or nobody
// does, and refuses what that would let through changed: a key given twice, or half of a character. The error is a
// Problem.
func JSON(data []byte) ([]byte, error) {
	text, warnings, err := LenientJSON(data)
	if len(warnings) > 0 {
		return nil, warnings[0]
	}
	return text, err
}

// LenientJSON is JSON, with warnings for what encoding/json would let through changed.
func LenientJSON(data []byte) (text []byte, warnings Problems, _ error) {
	text, problem := plainText(data)
	if problem == nil {
		problem = jsonSyntax(text)
	}
	if problem == nil {
		problem = repeatedKeys(text, warnings.Add)
	}
	if problem != nil {
		return nil, nil, *problem
	}
	return text, warnings, nil
}

func jsonSyntax(text []byte) *Problem {
	if json.Valid(text) {
		return nil
	}
	err, offset := json.Unmarshal(text, new(json.RawMessage)), 0
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = min(max(int(syntax.Offset)-1, 0), len(text))
	}
	problem := &Problem{Line: lineAt(text, offset), Message: "not valid JSON: " + err.Error()}
	r, _ := utf8.DecodeRune(text[offset:])
	switch name, fix := lookalike(r); {
	case name != "":
		problem.Message, problem.Fix = "not valid JSON: it holds "+name, fix
	case r == '\'':
		problem.Fix = "use double quotes"
	case r == '/' || r == '#':
		problem.Fix = "JSON has no comments"
	case (r == '}' || r == ']') && bytes.HasSuffix(bytes.TrimSpace(text[:offset]), []byte(",")):
		problem.Fix = "remove the comma before it"
	}
	return problem
}

// eachToken visits the tokens of valid JSON, each with its line, until visit finds a problem.
func eachToken(text []byte, warn func(Problem), visit func(token json.Token, line int) *Problem) *Problem {
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	for line, offset := 1, int64(0); ; offset = tokens.InputOffset() {
		token, err := tokens.Token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return &Problem{Line: line, Message: "not valid JSON: " + err.Error()}
		}
		raw := text[offset:tokens.InputOffset()]
		line += bytes.Count(raw, []byte("\n"))
		if s, ok := token.(string); ok && hasHalfCharacter(s, raw) {
			warn(Problem{Line: line, Message: `a \u escape is half of a character`, Fix: "write both halves of the surrogate pair, or the character itself"})
		}
		if problem := visit(token, line); problem != nil {
			return problem
		}
	}
}

// hasHalfCharacter reports whether encoding/json put U+FFFD in a string in place of a lone surrogate.
func hasHalfCharacter(decoded string, raw []byte) bool {
	const replacement = "\ufffd"
	found := strings.Count(decoded, replacement)
	return found > 0 && found > bytes.Count(raw, []byte(replacement))+bytes.Count(bytes.ToLower(raw), []byte(`\ufffd`))
}

func repeatedKeys(text []byte, warn func(Problem)) *Problem {
	type level struct {
		// keys has the line of each, and is nil in a list.
		keys  map[string]int
		atKey bool
	}
	open := []level{{}}
	return eachToken(text, warn, func(token json.Token, line int) *Problem {
		top := &open[len(open)-1]
		if key, isText := token.(string); isText && top.atKey {
			if first := top.keys[key]; first > 0 {
				warn(Problem{Line: line, Field: Key("", key), Message: fmt.Sprintf("is already given on line %d", first), Fix: keepOne})
			}
			top.keys[key], top.atKey = line, false
			return nil
		}
		top.atKey = top.keys != nil
		switch token {
		case json.Delim('{'):
			open = append(open, level{keys: map[string]int{}, atKey: true})
		case json.Delim('['):
			open = append(open, level{})
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
		}
		return nil
	})
}

// parseJSON exists because YAML parsers refuse or change some valid JSON: surrogate pairs, long
// keys, and characters that YAML takes for line breaks.
func parseJSON(text []byte, warn func(Problem)) (*yaml.Node, *Problem) {
	document := &yaml.Node{}
	open := []*yaml.Node{document}
	problem := eachToken(text, warn, func(token json.Token, line int) *Problem {
		node := &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Tag: strTag, Line: line}
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			return nil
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
		if len(open)-1 > maxDepth {
			return tooDeep(line)
		}
		return nil
	})
	if problem != nil {
		return nil, problem
	}
	return document.Content[0], nil
}
