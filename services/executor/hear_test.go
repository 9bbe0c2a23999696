package executor

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/redact"
)

func listener() *assignment {
	return &assignment{redactor: redact.New([]redact.Secret{{Name: "key", Value: "swordfish-12345"}}, nil)}
}

func TestOutputIsOneRedactedDocument(t *testing.T) {
	for written, want := range map[string]string{
		"{\n  \"a\": \"swordfish-12345\"\n}": `{"a":"[redacted:key]"}`,
		`{"a": 1} {"b": 2}`:                  "",
		"\"\xff\"":                           "",
		strings.Repeat("[", 9990) + strings.Repeat("]", 9990): "",
	} {
		require.Equal(t, want, string(listener().document([]byte(written))))
	}
}

func TestTraceLinesBecomeJSON(t *testing.T) {
	got := listener().traceLines([]byte("{\"tool\": \"edit\"}\r\n\nsaid swordfish-12345\n{broken"))
	require.Equal(t, []string{`{"tool":"edit"}`, `"said [redacted:key]"`, `"{broken"`, ""}, strings.Split(string(got), "\n"))
}

func TestRisksAreBounded(t *testing.T) {
	require.Equal(t, []string{"plain", "from json"}, parseRisks("plain\n\n{\"message\": \"from json\"}"))
	many := parseRisks(strings.Repeat(strings.Repeat("é", 2000)+"\n", 103))
	require.Len(t, many, maxRisks+1)
	require.Equal(t, strings.Repeat("é", 500)+" [cut]", many[0])
	require.Equal(t, "and 3 more, which are not kept", many[maxRisks])
}

func FuzzWhatACommandSays(f *testing.F) {
	f.Add([]byte("{\"a\": [1, \"swordfish-12345\"]}\nplain \xff text\n"))
	a := listener()
	f.Fuzz(func(t *testing.T, said []byte) {
		for line := range bytes.Lines(a.traceLines(said)) {
			require.True(t, json.Valid(line), "%q", line)
			require.NotContains(t, string(line), "swordfish-12345")
		}
		for _, risk := range parseRisks(string(said)) {
			require.True(t, utf8.ValidString(risk))
		}
	})
}
