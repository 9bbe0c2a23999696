package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// verdicts ends the step, and returns each decision but for lookups as "deny http bad_request".
func (w *world) verdicts() (lines []string) {
	decisions, _ := w.end()
	for _, d := range decisions {
		if d.Protocol != "dns" {
			lines = append(lines, fmt.Sprint(d.Verdict, " ", d.Protocol, " ", d.Reason))
		}
	}
	return lines
}

func TestRejectedRequestsAreRecorded(t *testing.T) {
	const badPath, allowed, denied = "GET /x%zz HTTP/1.1\r\nHost: api.test\r\n\r\n", "allow http rule", "deny http bad_request"
	for name, c := range map[string]struct {
		host, sent string
		want       []string
	}{
		"second request":   {"api.test", getRoot + badPath, []string{allowed, denied}},
		"two hosts":        {"api.test", "GET / HTTP/1.1\r\nHost: api.test\r\nHost: other.test\r\n\r\n", []string{denied}},
		"odd expectation":  {"api.test", getRoot + "GET / HTTP/1.1\r\nHost: api.test\r\nExpect: x\r\n\r\n", []string{allowed, denied}},
		"denied host":      {"other.test", badPath, []string{denied}},
		"a broken preface": {"api.test", "PRI * HTTP/2.0\r\n\r\nno preface", []string{denied}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			port := w.web(plain, hello)
			w.start("api.test:" + port)
			conn := w.dial(c.host + ":" + port)
			w.write(conn, c.sent)
			_, err := io.Copy(io.Discard, conn)
			require.NoError(t, err)
			assert.Equal(t, c.want, w.verdicts())
		})
	}
}

func TestARejectedHTTP2RequestIsRecorded(t *testing.T) {
	w := newWorld(t)
	port := w.web(https, hello)
	w.start("api.test:" + port)
	client, r := w.client(httpsOnH2), w.request(http.MethodGet, "https://api.test:"+port, nil)
	require.Equal(t, "hello", w.send(client, r).body)
	// With a body that cannot be read twice, the client does not try again.
	r = w.request(http.MethodPost, "https://api.test:"+port, io.LimitReader(noise(1), 1))
	r.URL.Opaque = "/v1/100%"
	_, err := client.Do(r) //nolint:bodyclose // There is no response.
	require.Error(t, err)
	assert.Equal(t, []string{"allow https rule", "deny https bad_request"}, w.verdicts())
}
