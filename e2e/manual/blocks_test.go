package manual

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/triplane-run/triplane/pkg/events"
)

// treatment is how far a block is tested.
type treatment string

const (
	executed     treatment = "executed"
	validated    treatment = "validated"
	elsewhere    treatment = "run by another test"
	skipped      treatment = "skipped"
	illustration treatment = "text"
	scaffolding  treatment = "hidden"
	unclassified treatment = "unclassified"
)

func (b block) has(mark string) bool {
	_, ok := b.marks[mark]
	return ok
}

// kind is what a YAML or JSON block says that it is: a file that the program reads, or a message that has a schema.
func (b block) kind() string {
	if b.language != "yaml" && b.language != "json" {
		return ""
	}
	for name := range b.marks {
		if messages[name] != nil || name == "job" || name == "contract" || name == "config" {
			return name
		}
	}
	return ""
}

func (b block) shell() bool { return b.language == "sh" || b.language == "console" }

// file is the name under which the page's commands find the block.
func (b block) file() string {
	return cmp.Or(b.marks["file"], map[string]string{"job": "job.yaml", "contract": "contract.yaml", "config": "triplane.yaml"}[b.kind()])
}

func (b block) treatment() treatment {
	switch {
	case b.hidden:
		return scaffolding
	case b.has("by"):
		return elsewhere
	case !b.has("skip") && (b.shell() || b.kind() == "job" || b.has("run")):
		return executed
	case b.kind() != "" || b.has("from"):
		return validated
	case b.has("skip"):
		return skipped
	case b.language == "text":
		return illustration
	}
	return unclassified
}

// messages gives the Go type of each schema that a block may name.
var messages = map[string]func() any{
	"entry":   func() any { return new(events.Entry) },
	"reply":   func() any { return new(events.Reply) },
	"request": func() any { return new(events.ProducerRequest) },
	"status":  func() any { return new(events.Status) },
	"webhook": func() any { return new(events.Webhook) },
}

func checkBlocks(p page, s source) (faults []string) {
	for i, b := range p.blocks {
		if err := cmp.Or(checkMarks(b), checkBlock(b, p.blocks[i+1:], s)); err != nil {
			faults = append(faults, b.fault("%v", err))
		}
	}
	return faults
}

func checkMarks(b block) error {
	for name, value := range b.marks {
		switch {
		case name == b.kind():
		case !slices.Contains([]string{"skip", "by", "from", "file", "exits", "run"}, name):
			return fmt.Errorf("unknown mark %q", name)
		case value == "":
			return fmt.Errorf("%s needs a value", name)
		}
	}
	return nil
}

func checkBlock(b block, below []block, s source) error {
	uses := func(later block) bool {
		return later.shell() && !later.has("skip") && !later.has("by") && strings.Contains(later.text, b.file())
	}
	switch {
	case b.treatment() == unclassified:
		return errors.New("this block does not say what it is; see docs/contributing.md")
	case b.has("by") && !s.tests[b.marks["by"]]:
		return fmt.Errorf("there is no test %s", b.marks["by"])
	case b.has("run") && !slices.ContainsFunc(below, uses):
		return fmt.Errorf("nothing below names %s", b.file())
	case b.has("from"):
		return checkExcerpt(b.text, b.marks["from"])
	case messages[b.kind()] != nil:
		return checkMessages(b.text, b.kind())
	}
	return nil
}

// checkExcerpt leaves indentation and line breaks out of account.
func checkExcerpt(text, path string) error {
	whole, err := fs.ReadFile(project, path)
	if err == nil && !strings.Contains(squeeze(string(whole)), squeeze(text)) {
		return fmt.Errorf("this is not an excerpt of %s", path)
	}
	return err
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// checkMessages also decodes each document into its Go type, since the schemas allow for the fields of later releases.
func checkMessages(text, kind string) error {
	schema, err := jsonschema.NewCompiler().Compile(filepath.Join(top, "schemas", kind+".schema.json"))
	if err != nil {
		return err
	}
	loose, strict := json.NewDecoder(strings.NewReader(text)), json.NewDecoder(strings.NewReader(text))
	strict.DisallowUnknownFields()
	for loose.More() {
		var document any
		if err := loose.Decode(&document); err != nil {
			return err
		}
		if err := cmp.Or(schema.Validate(document), strict.Decode(messages[kind]())); err != nil {
			return err
		}
	}
	return nil
}
