//go:build tools

package limits

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

// aliasBomb is a valid job of 70 KiB that stands for ten million arguments.
func aliasBomb() string {
	return fmt.Sprintf("steps:\n- &step {run: [&word %s%s]}\n%s", strings.Repeat("w", 1000), strings.Repeat(",*word", 9999), strings.Repeat("- *step\n", 999))
}

// laughs doubles at each of many levels, by lists or by merges.
func laughs(first, next string) string {
	text := "env: &a0 " + first + "\nsteps:\n"
	for i := range 60 {
		text += fmt.Sprintf("- env: &a%d %s\n", i+1, strings.ReplaceAll(next, "*", "*a"+strconv.Itoa(i)))
	}
	return text
}

// hostileJobs gives what the refusal of each must match.
func hostileJobs() map[string]string {
	return map[string]string{
		aliasBomb():                           "too many values",
		laughs("[a]", "[*, *]"):               "too many values|expected a map",
		laughs("{A: b}", "{<<: [*, *]}"):      "too many values|nested",
		"env: " + nested("[", "]", 200_000):   "nest|depth",
		strings.Repeat("- ", 200_000) + "a":   "nest|depth",
		nested(`{"a":`, "}", 80_000):          "nest|depth",
		"name: " + strings.Repeat("n", 1<<20): "larger than 512KiB",
	}
}

func TestToolAHostileFileIsRefused(t *testing.T) {
	c := newCapped(t)
	for job, refusal := range hostileJobs() {
		assert.Regexp(t, refusal, c.refuses(2, "validate", c.Write("job.yaml", job)))
	}
	c.enlarge("job.yaml")
	assert.Contains(t, c.refuses(2, "validate", "job.yaml"), "larger than 512KiB")
	assert.Contains(t, c.refuses(2, "up", "--config", "job.yaml"), "larger than 512KiB")
}

func (c capped) post(path string, body io.Reader) (status int, refusal string) {
	c.t.Helper()
	api := c.Client()
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost, api.Server+path, body)
	require.NoError(c.t, err)
	response, err := api.HTTP.Do(request)
	require.NoError(c.t, err, path)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	return response.StatusCode, string(text)
}

func TestToolAHostileRequestIsRefused(t *testing.T) {
	c := newCapped(t)
	c.Configure("tenants: {default: {limits: {upload_size: 1MiB}}}\npolicy: {version: v1, ceilings: {all: {tenants: ['*']}}}")
	c.up()
	for job, want := range hostileJobs() {
		if len(job) < 512<<10 {
			status, refusal := c.post("/v1/jobs", strings.NewReader(job))
			assert.Equal(t, http.StatusBadRequest, status)
			assert.Regexp(t, want, refusal)
		}
	}
	signal := "/v1/jobs/" + c.Submit("steps: [{wait_for: go}]") + "/signal"
	status, refusal := c.post(signal, strings.NewReader(`{"name": "go", "payload": `+nested("[", "]", 30_000)+"}"))
	assert.Equal(t, http.StatusBadRequest, status, refusal)

	for path, limit := range map[string]string{"/v1/jobs": "512KiB", signal: "64KiB", "/v1/blobs": "1MiB", "/v1/drives": "4KiB"} {
		status, refusal := c.flood("POST " + path + " HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n10000000000\r\n")
		assert.Equal(t, http.StatusRequestEntityTooLarge, status, path)
		assert.Contains(t, refusal, "larger than "+limit)
	}
	status, _ = c.flood("GET /v1/jobs HTTP/1.1\r\nHost: a\r\nPadding: a")
	assert.Equal(t, http.StatusRequestHeaderFieldsTooLarge, status)
}

// flood sends the start of a request, and then letters for as long as the server takes them.
func (c capped) flood(start string) (status int, refusal string) {
	c.t.Helper()
	conn, err := net.Dial("unix", c.Socket())
	require.NoError(c.t, err)
	defer conn.Close()
	require.NoError(c.t, conn.SetDeadline(time.Now().Add(c.Patience)))
	const enough = 16 << 20
	piece := strings.Repeat("a", 64<<10)
	sent, err := io.WriteString(conn, start)
	for ; err == nil && sent < enough; sent += len(piece) {
		_, err = io.WriteString(conn, piece)
	}
	require.Error(c.t, err, "the server read on: %s", start)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(c.t, err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // the connection may end in a reset
	return response.StatusCode, string(text)
}

func TestToolAHostileMessageIsRefused(t *testing.T) {
	c := newCapped(t)
	c.up("--nats-listen", "127.0.0.1:0")
	conn := c.NATS()

	const packed, text = "\x82\xaarequest_id\xa2%02d\xa3job%s", `{"request_id": "%02d", "job": %s}`
	for i, message := range []struct{ form, job, refusal string }{
		{packed, "\xdd\xff\xff\xff\xff", "length that it does not have"}, // a list
		{packed, "\xdf\xff\xff\xff\xff", "length that it does not have"}, // a map
		{packed, "\xdb\xff\xff\xff\xff", "length that it does not have"}, // text
		{packed, "\xc6\xff\xff\xff\xff", "length that it does not have"}, // bytes
		{packed, strings.Repeat("\x91", 400_000) + "\xc0", "nested more than 64 deep"},
		{packed, "\x81\xa5steps\xdd\x00\x06\x00\x00" + strings.Repeat("\x80", 6<<16), "larger than 512KiB"},
		{packed, "\xdb\x00\x70\x00\x00" + strings.Repeat("a", 7<<20), "larger than 512KiB"},
		{text, nested("[", "]", 200_000), "one JSON document"},
	} {
		// A request that is delivered again is answered again, so each has a subscription of its own.
		replies, err := conn.SubscribeSync(events.ReplySubject(c.Tenant, fmt.Sprintf("%02d", i)))
		require.NoError(t, err)
		require.NoError(t, conn.Publish(events.SubmitSubject(c.Tenant), fmt.Appendf(nil, message.form, i, message.job)))
		answer, err := replies.NextMsg(c.Patience)
		require.NoError(t, err, i)
		var reply events.Reply
		require.NoError(t, json.Unmarshal(answer.Data, &reply))
		require.NotNil(t, reply.Error, i)
		assert.Regexp(t, message.refusal, reply.Error.Message, i)
	}

	t.Log("one with nowhere to answer is set aside")
	require.NoError(t, conn.Publish(events.SubmitSubject(c.Tenant), []byte("\xdf\xff\xff\xff\xff")))
	c.Eventually("there is a dead letter", func() bool {
		letters, err := c.Client().DeadLetters(t.Context())
		return err == nil && len(letters) == 1
	})
}
