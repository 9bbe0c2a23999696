package manual

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// exchange is some shell, and what a console block shows as its output.
type exchange struct {
	script *syntax.File
	output string
}

// prompt matches a command of a console block, with the lines that a backslash joins to it.
var prompt = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*\n)`)

func (b block) exchanges() (all []exchange, err error) {
	scripts, outputs := []string{b.text}, []string{""}
	if b.language == "console" {
		scripts, outputs = nil, prompt.Split(b.text, -1)[1:]
		for _, command := range prompt.FindAllStringSubmatch(b.text, -1) {
			scripts = append(scripts, command[1])
		}
	}
	for i, script := range scripts {
		parsed, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(script), "")
		if err != nil {
			return nil, err
		}
		all = append(all, exchange{script: parsed, output: outputs[i]})
	}
	return all, nil
}

// calls lists the simple commands under a node, at any depth.
func calls(node syntax.Node) (all []*syntax.CallExpr) {
	syntax.Walk(node, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok {
			all = append(all, call)
		}
		return true
	})
	return all
}

func render(node syntax.Node) string {
	var text strings.Builder
	_ = syntax.NewPrinter().Print(&text, node) // a Builder takes every write
	return text.String()
}
