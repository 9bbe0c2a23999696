package strictyaml_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// The values are those that release 1 read.
func TestASlipIsReadAsItStandsWithAWarning(t *testing.T) {
	for _, c := range []struct {
		text    string
		want    config
		warning string
	}{
		{"count: 1\ntext: “1.10”", config{Count: 1, Text: "“1.10”"}, "f:2: text: starts with the curly quote “ (U+201C); type a straight quote"},
		{"deny: [a]\nlist: [‘a’]", config{Deny: []string{"a"}, List: []string{"‘a’"}}, "f:2: list[0]: starts with the curly quote ‘ (U+2018)"},
		{"text: 1.10\u00a0", config{Text: "1.10\u00a0"}, "f:1: text: ends with the no-break space (U+00A0)"},
		{"count: 1\u00a0", config{Count: 1}, "f:1: count: ends with the no-break space"},
		{"text: \u202a/srv", config{Text: "\u202a/srv"}, "f:1: text: starts with the invisible character (U+202A); remove it"},
		{"env:\n  A\u200b: 1", config{Env: map[string]string{"A\u200b": "1"}}, "ends with the invisible character (U+200B)"},
		{"text: Fix issue #12 in the cart", config{Text: "Fix issue"}, `f:1: text: YAML takes "#12 in the cart" for a comment`},
		{"text: build #1", config{Text: "build"}, `f:1: text: YAML takes "#1" for a comment`},
		{"deny:\n- a #12", config{Deny: []string{"a"}}, `f:2: deny[0]: YAML takes "#12" for a comment`},
		{"list:\n  - a\n    - b", config{List: []string{"a - b"}}, `f:2: list[0]: the next line is indented further, so YAML joins the two into "a - b"`},
		{"list: [\n  a\n  b\n]", config{List: []string{"a b"}}, "f:2: list[0]: no comma ends the line"},
		{"{\"list\": [\"a\", // b\n]}", config{List: []string{"a", "// b"}}, `f:1: list[1]: "// b" is no comment`},
		{"count: 1\ntext: 'a\u2028b'", config{Count: 1, Text: "a\u2028b"}, "f:2: YAML takes the character U+2028 for a line break"},
		{"text: |\n  a\u2028\n", config{Text: "a\u2028"}, "f:2: YAML takes the character U+2028 for a line break"},
		{"# a\u0085\ntext: b", config{Text: "b"}, "f:1: YAML takes the character U+0085 for a line break"},
		{"{\n\"text\": \"\\ud800\"}", config{Text: "\ufffd"}, `f:2: a \u escape is half of a character`},
		{`run: a "$(b "it's")" # don't`, config{Run: `a "$(b "it's")"`}, `f:1: run: YAML takes "# don't" for a comment`},
		{"run: grep “hi there”", config{Run: "grep “hi there”"}, "f:1: run: the command holds the curly quote “"},
		{"run: “make”", config{Run: "“make”"}, "f:1: run: the command holds the curly quote “"},
		{"run: npm\u00a0ci", config{Run: "npm\u00a0ci"}, "f:1: run: the command holds the no-break space"},
		{"run: npm ci –force", config{Run: "npm ci –force"}, "f:1: run: the command holds the character – (U+2013); type -"},
		{"run: make \\\n  test", config{Run: `make \ test`}, "f:1: run: YAML joins these lines"},
	} {
		got, warnings, err := decodeAndWarn(c.text)
		require.NoError(t, err, c.text)
		assert.Equal(t, c.want, got, c.text)
		require.Len(t, warnings, 1, c.text)
		assert.ErrorContains(t, warnings, c.warning, "%q", c.text)
	}
}

func TestWhatCannotWorkOrWouldLiftABoundIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"env:\n\u00a0\u00a0A: 1":           `f:2: "\u00a0\u00a0A": starts with the no-break space`,
		"count: 1\n\ufefftext: a":          "starts with the byte-order mark (U+FEFF)",
		"{\n// a\n\"text\": \"b\"}":        "is no comment to YAML or JSON",
		"count: 1\ntext: it\u0092s":        "f:2: control character U+0092",
		`run: git commit -m "fix #12"`:     `f:1: run: YAML takes "#12\"" for a comment`,
		"count: 1\n# a\u2028text: hidden":  "f:2: YAML takes the character U+2028 for a line break",
		"run: |\n  make # a\u0085  hidden": "f:2: YAML takes the character U+0085 for a line break",
		"text: a\u2029b":                   "f:1: YAML takes the character U+2029 for a line break",
		"deny: [“a”]":                      "f:1: deny[0]: starts with the curly quote",
		"list: &a [a\u00a0]\ndeny: *a":     "f:1: deny[0]: ends with the no-break space",
		"deny:\n  - a\n    - b":            "f:2: deny[0]: the next line is indented further",
	} {
		_, err := decode(text)
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

func TestWhatOnlyLooksLikeASlipIsKept(t *testing.T) {
	long := strings.Repeat("x", 80)
	for text, want := range map[string]config{
		"text: '“1.10”\u00a0'":                             {Text: "“1.10”\u00a0"},
		"text: |-\n  “a” #1":                               {Text: "“a” #1"},
		`{"text": "“a” #1\u2028\ufffd �"}`:                 {Text: "“a” #1\u2028\ufffd \ufffd"},
		"text: Bonjour\u00a0! C’est «\u00a0ça» “x”":        {Text: "Bonjour\u00a0! C’est «\u00a0ça» “x”"},
		"text: 修复：舍入，测试\u3000":                             {Text: "修复：舍入，测试\u3000"},
		"text: שלום\u200f":                                 {Text: "שלום\u200f"},
		"text: a#1 # 2":                                    {Text: "a#1"},
		"text: node:24 #24 is current\ncount: 2 #3":        {Text: "node:24", Count: 2},
		"list: [/*, a - b, é b]":                           {List: []string{"/*", "a - b", "é b"}},
		"list:\n- é - b\n- one\n  two":                     {List: []string{"é - b", "one two"}},
		"list: [" + long + "\n  b]":                        {List: []string{long + " b"}},
		`run: echo "“a”" '–b' it’s – c\ d # don't`:         {Run: `echo "“a”" '–b' it’s – c\ d`},
		"text: “Save” is grey":                             {Text: "“Save” is grey"},
		"run: echo “a” –b\u00a0!":                          {Run: "echo “a” –b\u00a0!"},
		"run: touch 報告\u3000書":                             {Run: "touch 報告\u3000書"},
		"run: make #quick":                                 {Run: "make"},
		inUTF16("\ufefftext: \ufffd", binary.LittleEndian): {Text: "\ufffd"},
		"run: make\n  test # one":                          {Run: "make test"},
	} {
		got, warnings, err := decodeAndWarn(text)
		require.NoError(t, err, text)
		assert.Empty(t, warnings, text)
		assert.Equal(t, want, got, text)
	}
}

func TestAMessageNamesWhatOnlyLooksRight(t *testing.T) {
	for text, want := range map[string]string{
		"a\x00\x00\x00:\x00\x00\x00":     "f:1: a zero byte, as in UTF-32; save the file as UTF-8",
		"main:\n  region：eu":             "it holds the full-width ： (U+FF1A): type : in its place",
		"list:\n  – a: b":                "it holds the character – (U+2013): type - in its place",
		"count: 1\u00a0000":              "is not a whole number; it holds the no-break space",
		"tеxt: a":                        `did you mean "text"? The letter е here is U+0435`,
		"text: a\ncount:2":               "put a space after the colon",
		"main: {slots:2}":                "f:1: main.slots:2: unknown field; put a space after the colon",
		"text: ~":                        "f:1: text: has no value; YAML reads ~ as none",
		`text: "C:\Users"`:               "use single quotes",
		`text: "\d+"`:                    "use single quotes",
		"text: @shop/cart":               "put quotes around a value that starts with a mark",
		"run: [ -f x ] && make":          "put quotes around all of it",
		`run: "./my script" now`:         "put quotes around all of it",
		"{\"count\": 1}\n{\"count\": 2}": "keep one document in a file",
		"{\n\"text\": \"a\", // note: b\n\"count\": 1}": "start a comment with #",
		"// exported\n{\n\"count\": 1}":                 "see line 1: start a comment with #",
		"<<<<<<< HEAD\ntext: a":                         "resolve the merge conflict",
		"x-defaults: &d {slots: 1}":                     "put &d where the value is first used",
		"pools: {a: &a {}, b: {<<: *a, <<: *a}}":        "merge both with one",
	} {
		_, err := decode(text)
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

func TestBombsAreRefusedInLittleMemory(t *testing.T) {
	laughs := "pools:\n  p0: &p0 {region: lol}\n"
	for i := 1; i < 30; i++ {
		laughs += fmt.Sprintf("  p%d: &p%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*p%d,", i-1), 10))
	}
	const deep = "nested more than 32 deep"
	for text, want := range map[string]string{
		laughs: "too many values",
		strings.Repeat("[", strictyaml.MaxFileSize):           deep,
		strings.Repeat("- ", strictyaml.MaxFileSize/2):        deep,
		strings.Repeat("? ", strictyaml.MaxFileSize/2):        deep,
		strings.Repeat(`{"next":`, strictyaml.MaxFileSize/8):  deep,
		strings.Repeat("[", 9000) + strings.Repeat("]", 9000): deep,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decode(text)
		runtime.ReadMemStats(&after)
		require.ErrorContains(t, err, want, "%.40s", text)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<20), "%.40s", text)
	}
}

func TestJSONIsHandedOnAsItWasMeant(t *testing.T) {
	const clean = "{\"a\": {\"a\": 1.10, \"b\": [\"a\", \"a\", {\"a\": \"é\"}]},\n\"b\": \"a\"}"
	for _, saved := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), inUTF16("\ufeff"+clean, binary.BigEndian)} {
		text, err := strictyaml.JSON([]byte(saved))
		require.NoError(t, err)
		assert.Equal(t, []byte(clean), text) //nolint:testifylint // JSONEq would take 1.1 for 1.10
	}
	for text, want := range map[string]string{
		"":                               "line 1: not valid JSON",
		"[{\"a\": {},\n\"\\u0061\": 2}]": "line 2: a: is already given on line 1",
		"{\n“a”: 1}":                     "line 2: not valid JSON: it holds the curly quote “",
		"{\"a\":\u00a01}":                "it holds the no-break space",
		"{'a': 1}":                       "use double quotes",
		"[1,\n]":                         "remove the comma",
		"{} // a":                        "JSON has no comments",
		"\"caf\xe9\"":                    "byte 0xe9 is not UTF-8",
		`"\udc00"`:                       "half of a character",
	} {
		_, err := strictyaml.JSON([]byte(text))
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

// What JSON lets through is valid, and has as many keys for encoding/json as it has in writing.
func FuzzJSON(f *testing.F) {
	f.Add(`{"a": {"a": [1, {"b": "a:"}], "b": 2}, "b": null}`)
	f.Add(`[{"a": 1, "\u0061": 2}]`)
	f.Add("\ufeff{\"a\": \"\\ud83c\\udf89\"}\r\n")
	f.Fuzz(func(t *testing.T, saved string) {
		text, err := strictyaml.JSON([]byte(saved))
		if err != nil {
			return
		}
		require.True(t, utf8.Valid(text) && json.Valid(text))
		var tree any
		decoder := json.NewDecoder(strings.NewReader(string(text)))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&tree))
		again, err := json.Marshal(tree)
		require.NoError(t, err)
		assert.Equal(t, colons(text), colons(again))
	})
}

// colons counts those of valid JSON that stand outside strings.
func colons(text []byte) (n int) {
	inside := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inside = !inside
		case c == ':' && !inside:
			n++
		}
	}
	return n
}

// A file gives the same values, or the same problems, however it is saved.
func FuzzSavedForms(f *testing.F) {
	f.Add("text: |\n  é\n  b\nlist:\n- a\n  - b\nrun: a \\\n  b #1\n")
	f.Add("{\"env\": {\"a\": \"🎉\"},\n\"count\": 1}")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\r\ufeff\ufffd") || len(text) > strictyaml.MaxFileSize/8 {
			return
		}
		want, wantErr := decode(text)
		windows := "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
		for _, saved := range []string{windows, inUTF16(windows, binary.LittleEndian), inUTF16(windows, binary.BigEndian)} {
			got, err := decode(saved)
			require.Equal(t, wantErr, err)
			require.Equal(t, want, got)
		}
	})
}
