package manual

import (
	"bytes"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// page is what the checks need of a Markdown file.
type page struct {
	path    string
	blocks  []block
	spans   []mention // inline code
	links   []mention
	anchors map[string]bool
}

// place is a file and a line.
type place string

func (p place) fault(format string, args ...any) string {
	return string(p) + ": " + fmt.Sprintf(format, args...)
}

type mention struct {
	place
	text string
}

// block is fenced code, or the script of a hidden comment.
type block struct {
	mention
	language string
	// marks are the words after the language, such as job or skip="why".
	marks  map[string]string
	hidden bool
}

func readPage(path string) (page, error) {
	source, err := fs.ReadFile(project, path)
	return parsePage(path, source), err
}

var (
	hiddenScript = regexp.MustCompile(`(?s)^<!-- test:(.*)-->`)
	mark         = regexp.MustCompile(`([\w-]+)(?:="([^"]*)"|=(\S+))?`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN _-]`)
)

func parsePage(path string, source []byte) page {
	p := page{path: path, anchors: map[string]bool{}}
	at := func(node ast.Node) place {
		return place(fmt.Sprintf("%s:%d", path, 1+bytes.Count(source[:max(node.Pos(), 0)], []byte("\n"))))
	}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	visit(document, func(node ast.Node) {
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			b := block{mention: mention{at(node), string(node.Lines().Value(source))}}
			if node.Info != nil {
				b.language, b.marks = parseInfo(string(node.Info.Value(source)))
			}
			p.blocks = append(p.blocks, b)
		case *ast.CodeBlock:
			p.blocks = append(p.blocks, block{mention: mention{at(node), string(node.Lines().Value(source))}})
		case *ast.HTMLBlock:
			if script := hiddenScript.FindSubmatch(source[node.Lines().At(0).Start:commentEnd(node)]); script != nil {
				p.blocks = append(p.blocks, block{mention: mention{at(node), string(script[1])}, language: "sh", hidden: true})
			}
		case *ast.CodeSpan:
			p.spans = append(p.spans, mention{at(node), plain(node, source)})
		case *ast.Link:
			p.links = append(p.links, mention{at(node), string(node.Destination)})
		case *ast.Image:
			p.links = append(p.links, mention{at(node), string(node.Destination)})
		case *ast.Heading:
			p.addAnchor(plain(node, source))
		}
	})
	return p
}

func parseInfo(info string) (language string, marks map[string]string) {
	language, rest, _ := strings.Cut(info, " ")
	marks = map[string]string{}
	for _, m := range mark.FindAllStringSubmatch(rest, -1) {
		marks[m[1]] = m[2] + m[3]
	}
	return language, marks
}

func commentEnd(node *ast.HTMLBlock) int {
	if node.HasClosure() {
		return node.ClosureLine.Stop
	}
	return node.Lines().At(node.Lines().Len() - 1).Stop
}

// addAnchor names a heading as GitHub does.
func (p page) addAnchor(heading string) {
	first := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := first
	for n := 1; p.anchors[anchor]; n++ {
		anchor = fmt.Sprintf("%s-%d", first, n)
	}
	p.anchors[anchor] = true
}

func visit(node ast.Node, f func(ast.Node)) {
	f(node)
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		visit(child, f)
	}
}

func plain(node ast.Node, source []byte) string {
	var all strings.Builder
	visit(node, func(node ast.Node) {
		if part, ok := node.(*ast.Text); ok {
			all.Write(part.Value(source))
		}
	})
	return all.String()
}
