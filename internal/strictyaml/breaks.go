package strictyaml

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// unseenBreaks end a line for YAML, and for hardly any editor.
const unseenBreaks = "\u0085\u2028\u2029"

// parseWithUnseenBreaks refuses a file that says something else than it shows: after a comment, such a break would
// hide a field from whoever reviews it. Any other gets a warning.
func parseWithUnseenBreaks(text []byte, warn func(Problem)) (*yaml.Node, *Problem) {
	at := bytes.IndexAny(text, unseenBreaks)
	r, _ := utf8.DecodeRune(text[at:])
	unseen := Problem{
		Line:    lineAt(text, at),
		Message: fmt.Sprintf("YAML takes the character %U for a line break", r),
		Fix:     fmt.Sprintf(`remove it, or write \u%04X inside double quotes`, r),
	}
	var shown, said strings.Builder
	if root, problem := parseYAML(bytes.Map(asShown, text)); problem == nil {
		outline(&shown, root)
	}
	root, problem := parseYAML(text)
	if problem != nil {
		return nil, &unseen
	}
	if outline(&said, root); said.String() != shown.String() {
		return nil, &unseen
	}
	warn(unseen)
	return root, nil
}

func asShown(r rune) rune {
	if strings.ContainsRune(unseenBreaks, r) {
		return ' '
	}
	return r
}

// outline writes all that a tree says, but for the spaces in its values and the line ends after them.
func outline(b *strings.Builder, n *yaml.Node) {
	value := strings.ReplaceAll(strings.Map(asShown, n.Value), " ", "")
	fmt.Fprintf(b, "%d %d %q %q\n", n.Kind, len(n.Content), n.Anchor, strings.TrimRight(value, "\n"))
	for _, child := range n.Content {
		outline(b, child)
	}
}
