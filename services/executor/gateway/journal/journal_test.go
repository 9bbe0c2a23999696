package journal_test

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/journal"
)

func TestFloodsAreCountedAndHideNoDenial(t *testing.T) {
	const flood = 15_000
	var log strings.Builder
	j := journal.New(&log, "agent", 1, journal.NewRedactor(nil, nil))
	for i := range flood {
		require.NoError(t, j.Record(events.Decision{Host: "same.test", Port: 443, Reason: events.NetRule}, ""))
		require.NoError(t, j.Record(events.Decision{Host: strconv.Itoa(i) + ".test", Port: 443, Reason: events.NetRule}, ""))
	}
	require.NoError(t, j.Record(events.Decision{Host: "denied.test", Port: 443, Path: strings.Repeat("/long", 1000)}, ""))
	_, err := j.Close()
	require.NoError(t, err)
	require.Error(t, j.Record(events.Decision{}, ""))

	lines, counts := 0, map[string]int{}
	for line := range strings.Lines(log.String()) {
		var d events.Decision
		require.NoError(t, json.Unmarshal([]byte(line), &d))
		require.Less(t, len(line), 512)
		lines++
		counts[d.Host] += max(d.Count, 1)
		counts[string(d.Verdict)] += max(d.Count, 1)
	}
	assert.Less(t, lines, 11_100)
	assert.Equal(t, []int{2 * flood, flood, 1, 1}, []int{counts["allow"], counts["same.test"], counts["deny"], counts["denied.test"]})
	assert.Positive(t, counts["*"])
}

func TestConnectionsTakeThePlaceOfLookups(t *testing.T) {
	j := journal.New(new(strings.Builder), "agent", 1, journal.NewRedactor(nil, nil))
	deny := func(host string, port uint16) {
		require.NoError(t, j.Record(events.Decision{Host: host, Port: port, Reason: events.NetNotAllowed}, "entry"))
	}
	for i := range 30 {
		deny(strconv.Itoa(i)+".test", 0)
	}
	deny("0.test", 22)
	deny("0.test", 0)
	deny("0.test", 22)
	deny("late.test", 443)
	blocked, err := j.Close()
	require.NoError(t, err)
	require.Len(t, blocked, 20)
	assert.Equal(t, events.Blocked{Host: "0.test", Port: 22, Reason: "not_allowed", Count: 2, Allow: "entry", Step: "agent"}, blocked[0])
	assert.Equal(t, "late.test", blocked[19].Host)
	assert.Equal(t, 11, blocked[19].More, "ten lookups found no room, and one gave way")
}

func TestRedactionSurvivesCuttingCaseAndEscapes(t *testing.T) {
	const secret = "Real-7F3a9c51e2d84b60"
	redactor := journal.NewRedactor([]redact.Secret{{Name: "key", Value: secret}},
		[]*regexp.Regexp{regexp.MustCompile(`CUST-\d{6}`), regexp.MustCompile(`\w+@corp\.test`)})
	long := strings.Repeat("/", 238)
	for _, c := range []struct{ host, path, wantHost, wantPath string }{
		{"a.test", "/%41/100%", "a.test", "/%41/100%"},
		{"a.test", long + secret, "a.test", long + "[redacted:key]"},
		{"a.test", long + "ghp_" + strings.Repeat("a", 36), "a.test", long + "[redacted:github-t…"},
		{"cust-123456.test", "/bob%40corp.test/100%", "[redacted:pattern-1].test", "/[redacted:pattern-2]/100%"},
		{"akia" + "iosfodnn7example.test", "/bob%2540corp.test", "[redacted:aws-access-key].test", "/[redacted:pattern-2]"},
		{strings.ToLower(secret) + ".test", "", "[redacted:key].test", ""},
	} {
		var log strings.Builder
		j := journal.New(&log, "agent", 1, redactor)
		require.NoError(t, j.Record(events.Decision{Host: c.host, Claimed: c.host, Path: c.path}, c.host))
		blocked, err := j.Close()
		require.NoError(t, err)
		var d events.Decision
		require.NoError(t, json.Unmarshal([]byte(log.String()), &d))
		assert.Equal(t, []string{c.wantHost, c.wantHost, c.wantHost, c.wantPath}, []string{d.Host, d.Claimed, blocked[0].Host, d.Path})
		assert.Equal(t, c.host == c.wantHost, blocked[0].Allow != "")
	}
}
