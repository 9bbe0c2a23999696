package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/surface"
)

// These tests read schemas/, which its own tests hold to the Go types and to intake's routes.
const schemasDir = "../../schemas"

// schema has the parts of a JSON Schema that say which documents there are.
type schema struct {
	Ref                  string             `json:"$ref"`
	Defs                 map[string]*schema `json:"$defs"`
	Type                 json.RawMessage
	Enum                 []json.RawMessage
	Required             []string
	Properties           map[string]*schema
	AdditionalProperties json.RawMessage
	Items                *schema
	AnyOf, OneOf         []*schema
}

// A direction decides what an addition is. Triplane may take more and need less; it may give more, and not less.
const (
	takes = "takes"
	gives = "gives"
)

// shapes collects the facts of some schemas.
type shapes struct {
	t     *testing.T
	defs  map[string]*schema
	seen  map[string]bool
	facts []string
}

func newShapes(t *testing.T, defs map[string]*schema) *shapes {
	return &shapes{t: t, defs: defs, seen: map[string]bool{}}
}

func (c *shapes) say(format string, args ...any) {
	c.facts = append(c.facts, fmt.Sprintf(format, args...))
}

func (c *shapes) walk(direction, where string, s *schema) {
	if s == nil {
		return
	}
	if s.Ref != "" {
		c.follow(direction, where, path.Base(s.Ref))
	}
	kinds := strings.FieldsFunc(string(s.Type), func(r rune) bool { return r < 'a' || r > 'z' })
	if direction == gives && len(kinds) > 0 {
		kinds = []string{strings.Join(kinds, " or ")}
	}
	for _, kind := range kinds {
		c.say("%s %s as %s", direction, where, kind)
	}
	for _, value := range s.Enum {
		c.say("%s %s = %s", direction, where, value)
	}
	c.walkFields(direction, where, s)
	c.walk(direction, where+"[]", s.Items)
	if values := new(schema); json.Unmarshal(s.AdditionalProperties, values) == nil { // or else it is false, or absent
		c.walk(direction, where+".*", values)
	}
	for _, choice := range slices.Concat(s.AnyOf, s.OneOf) {
		c.walk(direction, where, choice)
	}
}

// follow describes a record once, under its own name, and anything else where it is used.
func (c *shapes) follow(direction, where, name string) {
	target := c.defs[name]
	require.NotNil(c.t, target, "the definition of %s", name)
	if target.Properties == nil {
		c.walk(direction, where, target)
		return
	}
	c.say("%s %s as %s", direction, where, name)
	if !c.seen[direction+name] {
		c.seen[direction+name] = true
		c.walk(direction, name, target)
	}
}

func (c *shapes) walkFields(direction, where string, s *schema) {
	for name, field := range s.Properties {
		c.say("%s %s.%s", direction, where, name)
		c.walk(direction, where+"."+name, field)
		if direction == gives && slices.Contains(s.Required, name) {
			c.say("gives %s.%s always", where, name)
		}
	}
	switch required := slices.Sorted(slices.Values(s.Required)); {
	case direction == gives:
	case s.Properties != nil:
		c.say("takes %s, and needs %v", where, required)
	case len(required) > 0:
		c.say("takes %s with %v", where, required)
	}
}

func documentFacts(t *testing.T, direction, name string, text []byte) []string {
	var document schema
	require.NoError(t, json.Unmarshal(text, &document), name)
	c := newShapes(t, document.Defs)
	c.walk(direction, name, &document)
	return c.facts
}

func readSchema(t *testing.T, file string) []byte {
	text, err := os.ReadFile(filepath.Join(schemasDir, file))
	require.NoError(t, err)
	return text
}

func TestSurfaceOfDocuments(t *testing.T) {
	var facts []string
	for name, direction := range map[string]string{
		"job": takes, "contract": takes, "request": takes, "reply": gives, "status": gives, "entry": gives, "webhook": gives,
	} {
		facts = append(facts, documentFacts(t, direction, name, readSchema(t, name+".schema.json"))...)
	}
	surface.Check(t, "testdata/documents.txt", facts)
}

func TestABreakOfADocumentLosesAFactAndAnAdditionNone(t *testing.T) {
	const document = `{"properties": {"steps": {"items": {"$ref": "#/$defs/Step"}}}, "$defs": {
		"Step": {"required": ["run"], "properties": {"run": {"type": ["string"]}, "state": {"$ref": "#/$defs/State"}}},
		"State": {"enum": ["queued", "done"]}}}`
	for _, c := range []struct {
		from, to string
		breaks   []string
	}{
		{`"state":`, `"phase":`, []string{takes, gives}},
		{`"string"`, `"array"`, []string{takes, gives}},
		{`, "done"`, ``, []string{takes, gives}},
		{`["run"]`, `["run", "state"]`, []string{takes}},
		{`"string"`, `"string", "array"`, []string{gives}},
		{`"done"`, `"done", "held"`, nil},
		{`"state":`, `"cwd": {"type": "string"}, "state":`, nil},
	} {
		changed := []byte(strings.Replace(document, c.from, c.to, 1))
		for _, direction := range []string{takes, gives} {
			lost := surface.Lost(documentFacts(t, direction, "job", []byte(document)), documentFacts(t, direction, "job", changed))
			assert.Equal(t, slices.Contains(c.breaks, direction), len(lost) > 0, "%s to %s in what Triplane %s: lost %q", c.from, c.to, direction, lost)
		}
	}
}
