package redact_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/redact"
)

const secret = `k3y/with+odd "marks"&é?>>~~tail-0123456789`

var (
	secrets  = []redact.Secret{{Name: "KEY", Value: secret + "\n"}, {Name: "NEXT", Value: "6789abcdef"}, {Name: "EMPTY"}}
	patterns = []*regexp.Regexp{regexp.MustCompile(`\b\d{3}-\d\d-\d{4}\b`), regexp.MustCompile(`(?i)^kunde: \pL+$`)}
	redactor = redact.New(secrets, patterns)
	// Tokens are put together here, so that no scanner takes this file for a leak.
	githubToken = "ghp" + "_" + strings.Repeat("a1B", 12)
)

func inPieces(t testing.TB, open func(io.Writer) io.WriteCloser, text string, size int) string {
	var out strings.Builder
	w := open(&out)
	for piece := range slices.Chunk([]byte(text), size) {
		n, err := w.Write(piece)
		require.NoError(t, err)
		require.Equal(t, len(piece), n)
	}
	require.NoError(t, w.Close())
	return out.String()
}

func TestReplacesMatches(t *testing.T) {
	asJSON, err := json.Marshal(secret)
	require.NoError(t, err)
	asHex := hex.EncodeToString([]byte(secret))
	for text, want := range map[string]string{
		"a " + secret + " b":     "a [redacted:KEY] b",
		secret + secret:          "[redacted:KEY][redacted:KEY]",
		secret + "abcdef!":       "[redacted:KEY]!",
		"k3y/" + secret:          "k3y/[redacted:KEY]",
		"\xff" + secret + "\xc3": "\xff[redacted:KEY]\xc3",
		url.QueryEscape(secret):  "[redacted:KEY]",
		url.PathEscape(secret):   "[redacted:KEY]",
		string(asJSON):           `"[redacted:KEY]"`,
		strings.NewReplacer("/", `\/`, `"`, `\"`, "é", `\u00E9`).Replace(secret): "[redacted:KEY]",
		asHex:                            "[redacted:KEY]",
		strings.ToUpper(asHex):           "[redacted:KEY]",
		"id 123-45-6789, 0123-45-6788":   "id [redacted:pattern-1], 0123-45-6788",
		"x\nKUNDE: Jürgen\nkunde: a b\n": "x\n[redacted:pattern-2]\nkunde: a b\n",
	} {
		assert.Equal(t, want, redactor.String(text))
		assert.Equal(t, want, inPieces(t, redactor.Writer, text, 1))
	}
}

func TestFindsBase64AtEveryAlignmentAndLineBreak(t *testing.T) {
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
		for _, lineBreak := range []string{"", "\n", "\r\n", `\n`, "\n    "} {
			for before := range 60 {
				digits := encoding.EncodeToString([]byte(strings.Repeat("\x00", before) + secret + "\x00\x00\x00"))
				text := string(bytes.Join(slices.Collect(slices.Chunk([]byte(digits), 64)), []byte(lineBreak)))
				around, after, found := strings.Cut(redactor.String(text), "[redacted:KEY]")
				require.True(t, found, "%q", text)
				// Zero bytes are written as A. What else is left are the digits at the secret's edges.
				left := strings.NewReplacer("A", "", "=", "", lineBreak, "").Replace(around + after)
				assert.LessOrEqual(t, len(left), 5, "%q", text)
			}
		}
	}
}

func TestTokenShapes(t *testing.T) {
	body := func(n int) string { return strings.Repeat("Qw7", n)[:n] }
	key := "-----BEGIN RSA PRIVATE" + " KEY-----\n" + body(64) + "\n" + body(64) + "\nAb==\n-----END RSA PRIVATE KEY-----"
	for token, name := range map[string]string{
		"sk-ant-" + "api03-" + body(90):                       "anthropic-key",
		"AKIA" + strings.Repeat("Q7", 8):                      "aws-access-key",
		githubToken:                                           "github-token",
		"github_pat_" + body(22) + "_" + body(59):             "github-token",
		"glpat-" + body(20):                                   "gitlab-token",
		"AIza" + body(35):                                     "google-key",
		"hf_" + strings.Repeat("Qw", 17):                      "huggingface-token",
		"eyJ" + body(20) + ".eyJ" + body(30) + "." + body(43): "jwt",
		"npm_" + body(36):                                     "npm-token",
		"sk-proj-" + body(100):                                "openai-key",
		"sk-" + body(48):                                      "openai-key",
		key:                                                   "private-key",
		strings.ReplaceAll(key, "\n", `\n`):                   "private-key",
		strings.ReplaceAll(key, "\n", "\n+"):                  "private-key",
		"pypi-AgE" + body(80):                                 "pypi-token",
		"SG." + body(22) + "." + body(43):                     "sendgrid-key",
		"xoxb-" + "1234567890-" + body(30):                    "slack-token",
		"sk_live_" + body(24):                                 "stripe-key",
	} {
		assert.Equal(t, "token=[redacted:"+name+"] next", redactor.String("token="+token+" next"))
	}
}

const ordinary = "commit 9f2c1e7a4b6d8e0f1a2b3c4d5e6f708192a3b4c5\n" +
	"ok  \texample.com/shop/task-runner-with-a-very-long-name-that-goes-on-and-on-for-ever\t0.412s\n" +
	"npm_config_registry sk-learn ASIA ghp_short eyJhbGciOiJIUzI1NiJ9 hf_hub_download\n" +
	"2026-01-02T03:04:05Z INFO request handled in 12 ms, status=200 path=/v1/orders/4312 user=naïve\n" +
	"if line == \"-----BEGIN PRIVATE KEY-----\" { return errors.New(\"the header alone is no key\") }\n"

func TestLeavesOrdinaryTextAlone(t *testing.T) {
	assert.Equal(t, ordinary, redactor.String(ordinary))
}

func TestHoldsBackOnlyWhatCouldMatch(t *testing.T) {
	var out strings.Builder
	w := redactor.Writer(&out)
	texts := []string{"Password: ", "\r[=====>   ] 42 %|", "\x00\xff\x01"}
	for c := '0'; c <= 'z'; c++ {
		texts = append(texts, "ends with"+string(c)+"\n")
	}
	for _, text := range texts {
		out.Reset()
		_, err := io.WriteString(w, text)
		require.NoError(t, err)
		assert.Equal(t, text, out.String())
	}

	out.Reset()
	_, err := io.WriteString(w, "so far "+secret[:10])
	require.NoError(t, err)
	assert.Equal(t, "so far ", out.String())
	require.NoError(t, w.Close())
	assert.Equal(t, "so far "+secret[:10], out.String())
}

// A long write is passed over several bytes at a time.
func TestFindsAMatchAtEveryPlaceInALongWrite(t *testing.T) {
	r := redact.New([]redact.Secret{{Name: "KEY", Value: "hunter2"}}, nil)
	const length = 8 << 10
	for i := range 20 {
		for _, at := range []int{i, length/2 + i, length - i} {
			before, after := strings.Repeat(" ", at), strings.Repeat(" ", length-at)
			require.Equal(t, before+"[redacted:KEY]"+after, r.String(before+"hunter2"+after))
		}
	}
}

func TestEndlessLines(t *testing.T) {
	long := strings.Repeat("a", 200<<10)
	r := redact.New(nil, []*regexp.Regexp{regexp.MustCompile(`a+@`)})
	var out strings.Builder
	_, err := io.WriteString(r.Writer(&out), long)
	require.NoError(t, err)
	assert.Equal(t, len(long)-16<<10, out.Len())

	assert.Equal(t, r.String(long+"@"), inPieces(t, r.Writer, long+"@", 999))
	assert.Equal(t, "[redacted:github-token].", inPieces(t, r.Writer, githubToken+long+".", 999))
}

func TestLongSecret(t *testing.T) {
	var value strings.Builder
	for i := range 3000 {
		value.WriteString(hex.EncodeToString([]byte{byte(i), byte(i >> 8)}) + "\n")
	}
	r := redact.New([]redact.Secret{{Name: "PEM", Value: value.String()}}, nil)
	assert.Equal(t, "[redacted:PEM]\r\n", inPieces(t, r.Writer, strings.ReplaceAll(value.String(), "\n", "\r\n"), 100))
}

func TestWriterReportsErrors(t *testing.T) {
	from, to := io.Pipe()
	require.NoError(t, from.Close())
	w := redactor.Writer(to)
	_, err := io.WriteString(w, "text\n")
	require.ErrorIs(t, err, io.ErrClosedPipe)
	require.ErrorIs(t, w.Close(), io.ErrClosedPipe)
}

func TestJSON(t *testing.T) {
	r := redact.New(secrets, []*regexp.Regexp{regexp.MustCompile(`\b4\d{15}\b`)})
	got, err := r.JSON([]byte(` {"6789abcdef" : [1.50, 4111111111111111, null, "\u0036789abcdef\n", "\u00e9"]} `))
	require.NoError(t, err)
	//nolint:testifylint // The spacing and the spelling of the rest must be kept too.
	assert.Equal(t, ` {"[redacted:NEXT]" : [1.50, "[redacted:pattern-1]", null, "[redacted:NEXT]\n", "\u00e9"]} `, string(got))

	_, err = r.JSON([]byte(`{"a":`))
	require.Error(t, err)
}

func TestScan(t *testing.T) {
	text := ordinary + hex.EncodeToString([]byte(secret)) + " " + githubToken + " " + githubToken + " 123-45-6789"
	found, err := redactor.Scan(iotest.OneByteReader(strings.NewReader(text)))
	require.NoError(t, err)
	assert.Equal(t, redact.Findings{Secrets: []string{"KEY"}, Shapes: []string{"github-token"}, Patterns: []string{"pattern-1"}}, found)

	found, err = redactor.Scan(strings.NewReader(ordinary))
	require.NoError(t, err)
	assert.Zero(t, found)

	broken := errors.New("broken")
	_, err = redactor.Scan(iotest.ErrReader(broken))
	require.ErrorIs(t, err, broken)
}

func TestMasker(t *testing.T) {
	m := redact.NewMasker(secrets)
	stars := strings.Repeat("*", len(secret))
	assert.Equal(t, githubToken+" "+stars+".", m.String(githubToken+" "+secret+"."))
	assert.Equal(t, secret[:3]+stars[3:], inPieces(t, m.Writer, secret, 1))

	var out strings.Builder
	w := m.Writer(&out)
	for _, message := range []string{"ends in k3", "ends in k\xc3", secret} {
		out.Reset()
		_, err := io.WriteString(w, message)
		require.NoError(t, err)
		assert.Equal(t, len(message), out.Len(), "%q was held back", message)
	}
}

func FuzzSplitsDoNotMatter(f *testing.F) {
	for _, text := range []string{ordinary, secret + "abcdef", githubToken, "kunde: é\n123-45-6789", url.QueryEscape(secret)} {
		f.Add(text, text, uint8(0))
	}
	f.Fuzz(func(t *testing.T, before, after string, size uint8) {
		text := before + secret + after
		whole := redactor.String(text)
		require.NotContains(t, whole, secret)
		require.Equal(t, whole, inPieces(t, redactor.Writer, text, int(size)+1))

		found, err := redactor.Scan(strings.NewReader(before))
		require.NoError(t, err)
		require.Equal(t, found.Secrets == nil && found.Shapes == nil && found.Patterns == nil, redactor.String(before) == before)
	})
}

// FuzzAgreesWithRegexp checks the matcher against the standard one.
func FuzzAgreesWithRegexp(f *testing.F) {
	f.Add(`(?i)k\b`, "a \u212a k")
	f.Add(`^.é+$|[^a]\B`, "x\n\xfféé")
	f.Add(`a|b{2,3}\z`, "cbb")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		re, err := regexp.Compile("(?m)" + pattern)
		if err != nil || len(pattern) > 40 {
			return
		}
		re.Longest()
		want := slices.ContainsFunc(re.FindAllString(text, -1), func(match string) bool { return match != "" })
		r := redact.New(nil, []*regexp.Regexp{re})
		found, err := r.Scan(iotest.OneByteReader(strings.NewReader(text)))
		require.NoError(t, err)
		require.Equal(t, want, found.Patterns != nil)
		require.Equal(t, r.String(text), inPieces(t, r.Writer, text, 1))
	})
}

func FuzzJSONStaysValid(f *testing.F) {
	f.Add([]byte(`{"a":["6789abcdef",1e5,{"\ud800":true}]}`))
	f.Fuzz(func(t *testing.T, doc []byte) {
		got, err := redactor.JSON(doc)
		require.Equal(t, json.Valid(doc), err == nil)
		require.Equal(t, err == nil, json.Valid(got))
		require.NotContains(t, string(got), "6789abcdef")
	})
}

func BenchmarkWriter(b *testing.B) {
	log := []byte(strings.Repeat("commit 9f2c1e7a4b6d8e0f1a2b3c4d5e6f708192a3b4c5\n"+
		"2026-01-02T03:04:05Z INFO request handled in 12 ms, status=200 path=/v1/orders/4312\n"+
		"--- PASS: TestRounding/half_even (0.00s)\nnpm warn deprecated glob@7.2.3: versions before v9 are no longer supported\n", 200))
	for name, r := range map[string]*redact.Redactor{"shapes": redact.New(nil, nil), "secrets": redact.New(secrets, nil), "patterns": redactor} {
		b.Run(name, func(b *testing.B) {
			w := r.Writer(io.Discard)
			b.SetBytes(int64(len(log)))
			for b.Loop() {
				_, _ = w.Write(log)
			}
		})
	}
}

func BenchmarkFirstUse(b *testing.B) {
	for b.Loop() {
		redact.New(secrets[:1], nil).String("ok\n")
	}
}
