//go:build linux

package standin_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/vercel/standin"
)

// client speaks plain HTTP, so that these tests rest on no client that the stand-in is to judge.
type client struct {
	*testing.T
	*standin.Server
}

func start(t *testing.T, options standin.Options) client {
	t.Parallel()
	return client{t, standin.Start(t, options)}
}

type object struct {
	ID, Name, Status, StopReason, Region, Cwd, Image, CurrentSnapshotID, CurrentSandboxName string
	Persistent                                                                              bool
	Timeout                                                                                 int64
	ExitCode                                                                                *int
	NetworkPolicy                                                                           json.RawMessage
}

type answer struct {
	status int
	header http.Header
	body   string
	// broken is set if the connection ended early.
	broken bool

	Sandbox, Session, Snapshot, Drive, Command object
	Sandboxes, Commands                        []object
	Resumed                                    bool
	BytesWritten                               int
	Pagination                                 struct{ Next string }
	Error                                      struct {
		Code, Message string
		BytesWritten  int
	}
}

func (a answer) failure() string { return fmt.Sprint(a.status, " ", a.Error.Code) }

// open sends a call such as "GET /v2/user". Headers are names and values in turn.
func (c client) open(call, body string, headers ...string) (*http.Response, error) {
	method, path, _ := strings.Cut(call, " ")
	request, err := http.NewRequestWithContext(c.Context(), method, c.URL+path, strings.NewReader(body))
	require.NoError(c, err)
	query := request.URL.Query()
	for name, value := range map[string]string{"teamId": standin.Team, "projectId": standin.Project} {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
	// On a connection that it has used before, Go would send a dropped request again.
	request.URL.RawQuery, request.Close = query.Encode(), true
	request.Header.Set("Authorization", "Bearer "+standin.Token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return http.DefaultClient.Do(request)
}

func (c client) try(call, body string, headers ...string) answer {
	response, err := c.open(call, body, headers...)
	if err != nil {
		return answer{broken: true}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	a := answer{status: response.StatusCode, header: response.Header, body: string(data), broken: err != nil}
	if err == nil && strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		require.NoError(c, json.Unmarshal(data, &a))
	}
	return a
}

func (c client) ok(call, body string) answer {
	c.Helper()
	a := c.try(call, body)
	require.Equal(c, http.StatusOK, a.status, "%s: %s", call, a.body)
	require.False(c, a.broken, call)
	return a
}

func creation(name string, fields ...string) string {
	return fmt.Sprintf(`{"projectId":%q,"name":%q%s}`, standin.Project, name, strings.Join(append([]string{""}, fields...), ","))
}

const create = "POST /v3/sandboxes"

// box is one VM of a sandbox.
type box struct {
	client
	path string
}

func (c client) in(a answer) box { return box{c, "/v2/sandboxes/sessions/" + a.Session.ID} }

func (c client) create(name string, fields ...string) box {
	c.Helper()
	return c.in(c.ok(create, creation(name, fields...)))
}

func (c client) resume(name string) box {
	c.Helper()
	return c.in(c.ok("GET /v2/sandboxes/"+name+"?resume=true", ""))
}

func (b box) post(what, body string) answer { return b.try("POST "+b.path+what, body) }

func (b box) stop() answer { return b.ok("POST "+b.path+"/stop", "") }

func shell(script string, fields ...string) string {
	quoted, _ := json.Marshal(script)
	return fmt.Sprintf(`{"command":"bash","args":["-ec",%s]%s}`, quoted, strings.Join(append([]string{""}, fields...), ","))
}

// detach returns the command's path.
func (b box) detach(script string, fields ...string) string {
	b.Helper()
	return b.path + "/cmd/" + b.ok("POST "+b.path+"/cmd", shell(script, fields...)).Command.ID
}

func (b box) wait(command string) int { return *b.ok("GET "+command+"?wait=true", "").Command.ExitCode }

// run returns the output of both streams.
func (b box) run(script string, fields ...string) (output string, exitCode int) {
	b.Helper()
	decoder := json.NewDecoder(bytes.NewBufferString(b.ok("POST "+b.path+"/cmd", shell(script, append(fields, `"wait":true,"logs":true`)...)).body))
	for {
		var line struct {
			Data    string
			Command object
		}
		require.NoError(b, decoder.Decode(&line))
		if output += line.Data; line.Command.ExitCode != nil {
			return output, *line.Command.ExitCode
		}
	}
}

func (b box) sh(script string, fields ...string) string {
	b.Helper()
	output, exitCode := b.run(script, fields...)
	require.Zero(b, exitCode, "%s\n%s", script, output)
	return output
}

func (b box) fails(script string, fields ...string) string {
	b.Helper()
	output, exitCode := b.run(script, fields...)
	require.NotZero(b, exitCode, "%s\n%s", script, output)
	return output
}

const sudo = `"sudo":true`
