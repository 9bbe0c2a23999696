package executor

import (
	"bytes"
	"encoding/json"
	"regexp"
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

func TestATraceIsJudgedByWhatItWouldCost(t *testing.T) {
	require.Empty(t, traceExcess(bytes.Repeat([]byte("1\n"), maxTraceLines)))
	require.Contains(t, traceExcess(bytes.Repeat([]byte("1\n"), maxTraceLines+1)), "250000 lines")
	require.Empty(t, traceExcess(bytes.Repeat([]byte("\x00\xff<"), int(maxTrace)/18)))
	require.Contains(t, traceExcess(bytes.Repeat([]byte("\x00\xff<"), int(maxTrace)/18+1)), "escaped")
}

func TestRisksAreBounded(t *testing.T) {
	require.Equal(t, []string{"plain", "from json"}, listener().parseRisks([]byte("plain\n\n{\"message\": \"from json\"}")))
	many := listener().parseRisks([]byte(strings.Repeat(strings.Repeat("é", 2000)+"\n", 103)))
	require.Len(t, many, maxRisks+1)
	require.Equal(t, strings.Repeat("é", 500)+" [cut]", many[0])
	require.Equal(t, "and 3 more, which are not kept", many[maxRisks])
}

func TestARiskIsRedactedAsItReadsWithoutItsEscapes(t *testing.T) {
	a := &assignment{redactor: redact.New([]redact.Secret{{Name: "key", Value: "swordfish-12345"}}, []*regexp.Regexp{regexp.MustCompile(`"name": "\w+"`)})}
	said := `{"message": "saw \u0073wordfish-12345"}` + "\n" + `{"message": "sent {\"name\": \"Smith\"}"}`
	require.Equal(t, []string{"saw [redacted:key]", "sent {[redacted:pattern-1]}"}, a.parseRisks([]byte(said)))
}

func FuzzWhatACommandSays(f *testing.F) {
	f.Add([]byte("{\"a\": [1, \"swordfish-12345\"]}\nplain \xff text\n"))
	f.Add([]byte(`{"message": "\u0073wordfish-12345"}`))
	a := listener()
	f.Fuzz(func(t *testing.T, said []byte) {
		for line := range bytes.Lines(a.traceLines(said)) {
			require.True(t, json.Valid(line), "%q", line)
			require.NotContains(t, string(line), "swordfish-12345")
		}
		for _, risk := range a.parseRisks(said) {
			require.NotContains(t, risk, "swordfish-12345")
			require.True(t, utf8.ValidString(risk))
		}
	})
}
