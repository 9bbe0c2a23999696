package strictyaml_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

type config struct {
	Common
	Text    string            `json:"text"`
	Count   int               `json:"count"`
	Port    uint16            `json:"port"`
	Share   float64           `json:"share"`
	Enabled *bool             `json:"enabled"`
	List    []string          `json:"list"`
	Env     map[string]string `json:"env"`
	Pools   map[string]pool   `json:"pools"`
	Main    pool              `json:"main"`
	Next    *config           `json:"next"`
	Words   words             `json:"words"`
	Run     string            `json:"run" written:"shell"`
	Deny    []string          `json:"deny" written:"bound"`
	Hidden  string            `json:"-"`
}

type Common struct {
	Owner string `json:"owner"`
}

type pool struct {
	Region string `json:"region"`
	Slots  int    `json:"slots"`
}

type words struct {
	All []string `written:"list"`
}

func (w *words) Set(text string) error {
	switch text {
	case "plain":
		return errors.New("a plain error")
	case "fixable":
		return strictyaml.Problem{Message: "wrong", Fix: "right it"}
	}
	w.All = strings.Fields(text)
	return nil
}

func decode(text string) (config, error) {
	c, _, err := decodeAndWarn(text)
	return c, err
}

func decodeAndWarn(text string) (c config, warnings strictyaml.Problems, err error) {
	positions, problems := strictyaml.Decode("f", []byte(text), &c)
	return c, positions.Warnings(), positions.Refusal(problems).Err()
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestHowAFileWasSavedDoesNotMatter(t *testing.T) {
	const clean = "text: |\n  é/🎉\n  two\ncount: 3\n"
	const asJSON = "{\n\t\"text\": \"\\u00e9\\/\\ud83c\\udf89\\ntwo\\n\",\n\t\"count\": 3.0\n}"
	for name, text := range map[string]string{
		"clean":              clean,
		"byte-order mark":    "\ufeff" + clean,
		"CRLF":               strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                 strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":           inUTF16("\ufeff"+clean, binary.LittleEndian),
		"UTF-16BE":           inUTF16("\ufeff"+clean, binary.BigEndian),
		"UTF-16LE, no mark":  inUTF16(clean, binary.LittleEndian),
		"UTF-16BE, no mark":  inUTF16(clean, binary.BigEndian),
		"comment, directive": "# head\n\n%YAML 1.2\n---\n" + clean,
		"schema":             `{"$schema": "job.schema.json",` + asJSON[1:],
		"markers":            "# head\n---\n" + clean + "...\n",
		"stray markers":      "---\n---\n" + clean + "---\n# end\n",
		"directive":          "%YAML 1.2\n---\n" + clean,
		"JSON":               asJSON,
		"JSON in UTF-16":     inUTF16("\ufeff"+asJSON, binary.LittleEndian),
	} {
		got, err := decode(text)
		require.NoError(t, err, name)
		assert.Equal(t, config{Text: "é/🎉\ntwo\n", Count: 3}, got, name)
	}
}

func TestTheFieldDecidesWhatAValueMeans(t *testing.T) {
	for text, want := range map[string]config{
		"list: [1.10, 0123456, 1e3, true, no, 2026-01-02, 0x1F, 12:30, 'null', !!str 5]": {
			List: []string{"1.10", "0123456", "1e3", "true", "no", "2026-01-02", "0x1F", "12:30", "null", "5"},
		},
		`{"list": [1.10, 12345678901234567890123, true, "null", "<<"]}`: {
			List: []string{"1.10", "12345678901234567890123", "true", "null", "<<"},
		},
		"env: {on: 1, 007: x, NULL: y}":        {Env: map[string]string{"on": "1", "007": "x", "NULL": "y"}},
		`{"env": {"<<": "x"}}`:                 {Env: map[string]string{"<<": "x"}},
		`{count: "010", port: '80', share: 1}`: {Count: 10, Port: 80, Share: 1},
		"enabled: Yes":                         {Enabled: new(true)},
		"enabled: 'off'":                       {Enabled: new(false)},
		"list:\nenv:\nmain: ~":                 {List: []string{}},
		"owner: ops\nnext: {main: {slots: 1}}": {Common: Common{"ops"}, Next: &config{Main: pool{Slots: 1}}},
		"words: a b":                           {Words: words{[]string{"a", "b"}}},
		"words: [a b]":                         {Words: words{[]string{"a b"}}},
		"text: &t same\nlist: [*t]":            {Text: "same", List: []string{"same"}},
		"pools:\n  a: &a {region: eu, slots: 1}\n  b: &b {slots: 2, <<: *a}\n  c: {<<: [*b, *a]}": {
			Pools: map[string]pool{"a": {"eu", 1}, "b": {"eu", 2}, "c": {"eu", 2}},
		},
	} {
		got, err := decode(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestProblemsNameTheCauseAndTheFix(t *testing.T) {
	for text, want := range map[string]string{
		"":                            "f: the file is empty",
		"# nothing\n---\n":            "f: the file is empty",
		"text: a\n---\ntext: b":       "f:2: a second document starts here; keep one document in a file",
		"main:\n\tslots: 1":           "f:2: the line is indented with a tab, which YAML forbids; indent with spaces",
		"count: 1\ntext: caf\xe9":     "f:2: byte 0xe9 is not UTF-8; save the file as UTF-8",
		"count: 1\n\x1a":              "f:2: control character U+001A; remove it",
		"\xff\xfea\x00b":              "f:1: the file is damaged UTF-16",
		"\xff\xfe\x00\xd8a\x00":       "f:1: the file is damaged UTF-16",
		"count: 1\ntext: echo a: b":   `put quotes around a value that holds ": "`,
		"list:\n  - *.example.com":    "put quotes around a value that starts with *",
		"list: [a,\n  b\ncount: 1":    "starts on line 1",
		"text: ! grep x":              `f:1: text: YAML reads "!" as a tag; put quotes`,
		"text: !secret x":             `f:1: text: YAML reads "!secret" as a tag`,
		"```yaml\ntext: a\n```":       "remove the ``` lines",
		"// note\ntext: a":            "start a comment with #",
		"text:\u00a0a\ncount: 1":      "no-break space",
		"- a":                         "f:1: expected a map, found a list",
		"main:\n  regoin: eu":         `f:2: main.regoin: unknown field; did you mean "region"?`,
		"main: {zone: eu}":            "f:1: main.zone: unknown field; use one of region, slots",
		"main: {max_slots: 1}":        "f:1: main.max_slots: unknown field",
		"Hidden: x":                   "f:1: Hidden: unknown field",
		"\u00a0text: a":               `f:1: "\u00a0text": starts with the no-break space (U+00A0)`,
		"text: a\n\ntext: b":          "f:3: text: is already given on line 1; keep one of the two",
		"{\"text\": 1,\n\"text\": 2}": "f:2: text: is already given on line 1",
		"env: {A: 1, 'A': 2}":         "f:1: env.A: is already given on line 1",
		"env: {A: {{ name }}}":        "f:1: env.A: expected a single value, found a map; if it is text, put quotes around it",
		"env: {[a]: b}":               "f:1: env: a key must be plain text",
		"env: [A=1]":                  `f:1: env: expected a map, found a list; write "name: value" pairs`,
		"list: a":                     `f:1: list: expected a list, found "a"; start each item with "- "`,
		"words: {All: [a]}":           "f:1: words: expected a single value or a list, found a map",
		"words: plain":                "f:1: words: a plain error",
		"words: fixable":              "f:1: words: wrong; right it",
		"main: {<<: text}":            "f:1: main.<<: can merge only maps",
		"text:\ncount: 1":             `f:1: text: has no value; give one, write "" for empty text, or remove it`,
		`{"count": null}`:             "f:1: count: has no value",
		"next:":                       "f:1: next: has no value",
		"words:":                      "f:1: words: has no value",
		"env: {A: }":                  "f:1: env.A: has no value",
		"pools: {a: }":                "f:1: pools.a: has no value",
		"list:\n- a\n-\n":             "f:3: list[1]: has no value",
		"count: 1.5":                  `f:1: count: "1.5" is not a whole number`,
		"count: 99999999999999999999": "is out of range",
		"port: 65536":                 `f:1: port: "65536" is out of range; write 0 to 65535`,
		"port: -1":                    `f:1: port: "-1" is out of range`,
		"share: NaN":                  `f:1: share: "NaN" is not a number`,
		"share: 1,5":                  `f:1: share: "1,5" is not a number`,
		"enabled: maybe":              `f:1: enabled: "maybe" is not a boolean; write true or false`,
	} {
		_, err := decode(text)
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

func TestWorkIsBounded(t *testing.T) {
	merges := "pools:\n  p0: &p0 {slots: 1}\n"
	for i := 1; i < 20; i++ {
		merges += fmt.Sprintf("  p%d: &p%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*p%d,", i-1), 9))
	}
	for name, text := range map[string]string{
		"nested merges": merges,
		"merge cycle":   "main: &a {<<: *a}",
		"value cycle":   "next: &a {next: *a}",
		"repeated text": "text: &a " + strings.Repeat("x", 100_000) + "\nlist: [" + strings.Repeat("*a,", 100) + "]",
	} {
		_, err := decode(text)
		require.ErrorContains(t, err, "too many values", name)
	}

	_, err := decode("list: " + strings.Repeat("[", 100_000))
	require.ErrorContains(t, err, "f:1: lists and maps are nested more than 32 deep")

	largest := "text: " + strings.Repeat("x", strictyaml.MaxFileSize-len("text: "))
	_, err = decode(largest)
	require.NoError(t, err)
	_, err = decode(largest + "x")
	require.ErrorContains(t, err, "larger than 512KiB")

	_, problems := strictyaml.Decode("f", []byte("list: ["+strings.Repeat("~,", 500)+"]"), &config{})
	require.Len(t, problems, strictyaml.MaxProblems+1)
	assert.Equal(t, "there are more problems", problems[strictyaml.MaxProblems].Message)
}

func TestPositions(t *testing.T) {
	for _, text := range []string{
		"\nlist:\n  - a\n  - b\npools:\n  eu.west:\n    slots: 0\n",
		"{\n\"list\": [\n\"a\",\n\"b\"],\n\"pools\": {\n\"eu.west\": {\n\"slots\": 0}}}",
	} {
		positions, problems := strictyaml.Decode("f", []byte(text), &config{})
		require.Empty(t, problems)
		assert.True(t, positions.Has("pools.eu.west.slots"))
		assert.False(t, positions.Has("pools.eu.west.region"))

		located := positions.Locate(strictyaml.Problems{
			{Field: "text", Message: "absent"},
			{Field: "pools.eu.west.region", Message: "enclosed"},
			{Field: "list[1]", Message: "exact", Fix: "fix"},
		})
		assert.EqualError(t, located, "f:4: list[1]: exact; fix\nf:6: pools.eu.west.region: enclosed\nf: text: absent")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("pools:\n  a: &a {region: eu}\n  b: {<<: *a}\nlist: [a, 1]\nnext: {words: a b, enabled: no}")
	f.Add(`{"env": {"a": "\ud83c\udf89"}, "share": 1e3, "list": null}`)
	f.Add(inUTF16("\ufefftext: |\r\n  a\r\n", binary.LittleEndian))
	f.Fuzz(func(t *testing.T, text string) {
		_, problems := strictyaml.Decode("f", []byte(text), &config{})
		for _, p := range problems {
			assert.Equal(t, "f", p.File)
			assert.NotEmpty(t, p.Message)
			assert.NotContains(t, p.Error(), "\n")
		}
	})
}
