package action

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// The next page is asked for with the token, so it is on the API's own host whatever the header says.
func FuzzNextPage(f *testing.F) {
	const api = "https://git.test/api/v3/repos/acme/shop/pulls"
	next := func(link string) string { return nextPage(http.Header{"Link": {link}}, api) }
	usual := `<` + api + `?page=1>; rel="prev", <` + api + `?page=3>; rel="next"`
	require.Equal(f, api+"?page=3", next(usual))
	f.Add(usual)
	f.Add(`<https://git.test.other.test/>; rel="next"`)
	f.Add(`<https://git.test@other.test/>; rel="next"`)
	f.Fuzz(func(t *testing.T, link string) {
		if page, err := url.Parse(next(link)); err == nil && next(link) != "" {
			require.Equal(t, "https://git.test", page.Scheme+"://"+page.Host)
		}
	})
}

// An input stays one part of a path and one value of a query, and arrives as it was unless it is only dots.
func FuzzInputInURL(f *testing.F) {
	for _, value := range []string{"4312", "..", "../a?b=c&d#e", "a b+c%2F;", "\xff\n"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		u, err := url.Parse("https://erp.test/imports/" + escapeInURL(value) + "/done?id=" + escapeInURL(value))
		require.NoError(t, err)
		parts := strings.Split(u.EscapedPath(), "/")
		require.Len(t, parts, 4)
		part, err := url.PathUnescape(parts[2])
		require.NoError(t, err)
		require.NotContains(t, []string{".", ".."}, part)
		require.Equal(t, url.Values{"id": {part}}, u.Query())
		if strings.Trim(value, ".") != "" {
			require.Equal(t, value, part)
		}
	})
}

// What a job wrote adds no line to a pull request outside a code block, and none to a commit's subject.
func FuzzPullRequestText(f *testing.F) {
	f.Add("a\n\n### Checks\r@everyone closes #1\u2028```")
	f.Add(strings.Repeat("é", 1000))
	run := func(text string) receipt.Run {
		return receipt.Run{
			Name: text, Diff: &receipt.Diff{}, Inputs: receipt.Inputs{Base: &events.Base{}},
			Commands: []receipt.Command{{Stage: events.StageCheck, Name: text, Failure: &events.Failure{Message: text}}},
			Blocked:  []events.Blocked{{Host: text}}, Risks: []events.Risk{{Message: text, SelfReported: true}},
		}
	}
	own := func(text string) (lines []string) {
		for line := range strings.FieldsFuncSeq(summary(run(text), "sha256:0"), func(c rune) bool { return c == '\n' || c == '\r' }) {
			if !strings.HasPrefix(line, "    ") {
				lines = append(lines, line)
			}
		}
		return lines
	}
	f.Fuzz(func(t *testing.T, text string) {
		require.Equal(t, own("plain"), own(text))
		subject := title(run(text))
		require.False(t, strings.ContainsAny(subject, "\r\n"))
		require.LessOrEqual(t, utf8.RuneCountInString(subject), 200)
	})
}
