package strictyaml

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"github.com/triplane-run/triplane/internal/lazy"
)

// parse returns a file's text, and the root of its one document.
func parse(data []byte, warn func(Problem)) (text []byte, root *yaml.Node, problem *Problem) {
	if len(data) > MaxFileSize {
		return nil, nil, &Problem{
			Message: fmt.Sprintf("the file is larger than %dKiB", MaxFileSize>>10),
			Fix:     "move long scripts and data into files of their own",
		}
	}
	switch text, problem = plainText(data); {
	case problem != nil:
	case json.Valid(text):
		root, problem = parseJSON(text, warn)
	case bytes.ContainsAny(text, unseenBreaks):
		root, problem = parseWithUnseenBreaks(text, warn)
	default:
		root, problem = parseYAML(text)
	}
	return text, root, problem
}

var onlyComments = lazy.Regexp(`^([ \t]*(#.*)?\n)*$`)

func parseYAML(text []byte) (*yaml.Node, *Problem) {
	if problem := notYAML(text); problem != nil {
		return nil, problem
	}
	// The library refuses this directive. The versions differ in how they guess types, and we never guess.
	if at := bytes.Index(text, []byte("%YAML 1.2")); at >= 0 && onlyComments().Match(text[:at]) {
		text = bytes.Replace(text, []byte("%YAML 1.2"), []byte("%YAML 1.1"), 1)
	}
	limits := loaderlimits.New(loaderlimits.DepthFunc(func(depth int, _ *yaml.DepthContext) error {
		if depth > maxDepth {
			return tooDeep(0)
		}
		return nil
	}))
	documents, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithV3Defaults(), yaml.WithPlugin(limits))
	if err != nil {
		return nil, syntaxProblem(text, err)
	}
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := documents.Load(&document); {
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

func tooDeep(line int) *Problem {
	return &Problem{Line: line, Message: fmt.Sprintf("lists and maps are nested more than %d deep", maxDepth), Fix: "no field needs that: check the brackets"}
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
