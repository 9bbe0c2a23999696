package broker

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

const secret = "real-7f3a9c51e2d84b60"

func request(header http.Header) Request {
	ask := policy.Ask{Host: "api.test", Port: 443, Request: policy.ReadRequest(http.MethodPost, "/", header)}
	return Request{Ask: ask, TLS: true, Header: header}
}

func TestBadGrantsAreNamed(t *testing.T) {
	for want, change := range map[string]func(*Grant){
		"empty":      func(g *Grant) { g.Secret = "\n" },
		"line break": func(g *Grant) { g.Secret += "\r\nX: y" },
		"many hosts": func(g *Grant) { g.Host = "*.test" },
		"URL":        func(g *Grant) { g.Host = "https://api.test" },
		"paths":      func(g *Grant) { g.Paths = []string{"v1"} },
		"header":     func(g *Grant) { g.Header = "X-Key: " + secret },
		"both":       func(g *Grant) { g.Header, g.BasicUser = "X: {secret}", "me" },
		"colon":      func(g *Grant) { g.BasicUser = "a:b" },
		"rate":       func(g *Grant) { g.Rate.Per = time.Minute },
	} {
		g := Grant{Name: "key", Secret: secret, Host: "api.test"}
		require.NoError(t, g.Validate())
		change(&g)
		require.ErrorContains(t, g.Validate(), want)
		assert.NotContains(t, g.Validate().Error(), secret)
	}
}

func TestRateHoldsInEveryPeriod(t *testing.T) {
	b, err := New([]Grant{{Secret: secret, Host: "api.test", Rate: Rate{N: 2, Per: time.Minute}}})
	require.NoError(t, err)
	for _, c := range [][2]time.Duration{{0, 0}, {50, 0}, {59, 1}, {60, 0}, {61, 49}, {110, 0}} {
		r := request(http.Header{})
		outcome := b.Apply(r, time.Unix(0, 0).Add(c[0]*time.Second))
		assert.Equal(t, c[1]*time.Second, outcome.RetryAfter)
		assert.Equal(t, c[1] > 0, outcome.Refusal == events.NetCredentialRate)
		assert.Equal(t, c[1] > 0, r.Header.Get("Authorization") == "")
	}
}

func TestAnyHeaderFollowsThePlaceholder(t *testing.T) {
	b, err := New([]Grant{
		{Secret: "one", Host: "api.test", GuestEnv: "A", AnyHeader: true},
		{Secret: "two", Host: "api.test", GuestEnv: "B", AnyHeader: true},
		{Secret: "three", Host: "other.test", GuestEnv: "C", AnyHeader: true},
	})
	require.NoError(t, err)
	env := b.Env()
	basic := func(pair string) []string {
		return []string{"Basic " + base64.StdEncoding.EncodeToString([]byte(pair))}
	}
	for _, c := range [][2]http.Header{
		{{}, {"Authorization": {"Bearer one"}}},
		{{"X-Api-Key": {env["B"]}}, {"X-Api-Key": {"two"}}},
		{{"Authorization": {"token " + env["B"]}}, {"Authorization": {"token two"}}},
		{{"Authorization": basic("me:" + env["A"])}, {"Authorization": basic("me:one")}},
		{{"X-Pair": {env["A"] + ":" + env["B"], "plain"}}, {"X-Pair": {"one:two", "plain"}}},
		{{"X-Api-Key": {env["C"]}}, {"X-Api-Key": {env["C"]}, "Authorization": {"Bearer one"}}},
	} {
		assert.Empty(t, b.Apply(request(c[0]), time.Now()).Refusal)
		assert.Equal(t, c[1], c[0])
	}

	plain := request(http.Header{"X-Api-Key": {env["A"]}})
	plain.TLS = false
	assert.Equal(t, events.NetCredentialPlainHTTP, b.Apply(plain, time.Now()).Refusal)
	assert.Equal(t, env["A"], plain.Header.Get("X-Api-Key"))
}

func TestSeveralGrantsForOneHost(t *testing.T) {
	b, err := New([]Grant{
		{Name: "first", Secret: "one", Host: "api.test"},
		{Name: "second", Secret: "two", Host: "api.test", GuestEnv: "SECOND"},
		{Name: "app", Secret: "three", Host: "api.test", Header: "X-App: {secret}"},
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"first", "app"}, b.Apply(request(http.Header{}), time.Now()).Credentials)
	r := request(http.Header{"Authorization": {b.Env()["SECOND"]}})
	b.Apply(r, time.Now())
	assert.Equal(t, http.Header{"Authorization": {"Bearer two"}, "X-App": {"three"}}, r.Header)

	b.Revoke()
	assert.Zero(t, b.Apply(request(http.Header{}), time.Now()))

	_, err = New([]Grant{{Secret: "one", Host: "a.test", GuestEnv: "KEY"}, {Secret: "two", Host: "b.test", GuestEnv: "KEY"}})
	require.ErrorContains(t, err, "KEY")
}

// FuzzFrames cuts a message in two around a ping, and then adds anything at all.
func FuzzFrames(f *testing.F) {
	f.Add("", uint(10), []byte{})
	f.Add(strings.Repeat("x", longestPiece-10), uint(longestPiece+5), []byte{0xc1, 0})
	f.Add(strings.Repeat("x", 200), uint(0), []byte{0x82, 127, 0xff, 0, 0, 0, 0, 0, 0, 0})
	guard := NewGuard([]redact.Secret{{Value: secret}})
	f.Fuzz(func(t *testing.T, before string, at uint, junk []byte) {
		const text, ping = 0x01, 0x89
		sent := []byte(before + secret + "real-7")
		at %= uint(len(sent))
		var in, out bytes.Buffer
		require.NoError(t, writeFrame(&in, text, sent[:at]))
		require.NoError(t, writeFrame(&in, ping, []byte(secret)))
		require.NoError(t, writeFrame(&in, finalBit, sent[at:]))
		require.Error(t, guard.Frames(&out, io.MultiReader(&in, bytes.NewReader(junk))))

		var got []byte
		for first := byte(0); first&(finalBit|controlBit) != finalBit; {
			var length uint64
			var err error
			first, length, err = readFrameHeader(&out)
			require.NoError(t, err)
			if payload := out.Next(int(length)); first == ping {
				require.Equal(t, strings.Repeat("*", len(secret)), string(payload))
			} else {
				got = append(got, payload...)
			}
		}
		require.Len(t, got, len(sent))
		require.True(t, bytes.HasSuffix(got, []byte(strings.Repeat("*", len(secret)-3)+"real-7")))
	})
}
