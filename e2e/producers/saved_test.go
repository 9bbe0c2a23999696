package producers

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func notepad(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }

// powerShell is what its > writes.
func powerShell(text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(notepad(text))) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	return string(data)
}

// Under one idempotency key, a job that was read in any other way would be a conflict.
func TestFilesAsPeopleSaveThemMeanTheSameByEveryWayIn(t *testing.T) {
	t.Parallel()
	const token = "the-operators-own-token"
	w := harness.New(t)
	w.Write("my secrets/operator token", powerShell(token+"\n"))
	w.Write("my contracts/release.yaml", powerShell(`---
agent_compute_contract:
  input: {version: required, commit: required, city: {default: Zürich}}
  control_plane: {max_attempts: "2"}
  execution_plane:
    persistent: no
    network: {allow: [set:pypi]}
steps:
  - {name: go, wait_for: go}
  - name: show
    run: |
      echo "$INPUT_VERSION $INPUT_COMMIT $INPUT_CITY"
      cat "$TRIPLANE_RESULTS/go.json"
...
`))
	w.Configure(powerShell("contracts: ./my contracts\ncredentials:\n  own:\n    from_file: my secrets/operator token\noperator: {credential: own}\n"))
	w.Up("--listen", anyPort, "--nats-listen", anyPort)
	send := func(method, path, body string) (int, []byte) {
		request, err := http.NewRequestWithContext(t.Context(), method, w.Noted("api.url")+path, strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		answer, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer answer.Body.Close()
		text, err := io.ReadAll(answer.Body)
		require.NoError(t, err)
		return answer.StatusCode, text
	}
	p := newProducer(t, w, events.DefaultTenant)
	agent, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: w.Command("mcp"), TerminateDuration: w.Patience}, nil)
	require.NoError(t, err)
	defer agent.Close()

	// Each way answers with text that holds the job's id, or the refusal.
	ways := map[string]func(file string) string{
		"command": func(file string) string {
			r := w.Run("submit", w.Write("my jobs/job.yaml", powerShell(file)))
			return r.Stdout + r.Stderr
		},
		"HTTP": func(file string) string {
			_, text := send(http.MethodPost, "/v1/jobs", powerShell(file))
			return string(text)
		},
		"NATS": func(file string) string {
			id := events.NewID()
			request, err := json.Marshal(map[string]string{"request_id": id, "job": notepad(file)})
			require.NoError(t, err)
			reply, err := json.Marshal(p.ask(id, powerShell(string(request))))
			require.NoError(t, err)
			return string(reply)
		},
		"MCP": func(file string) string {
			answer, err := agent.CallTool(t.Context(), &mcp.CallToolParams{Name: "job_submit", Arguments: map[string]string{"job": notepad(file)}})
			require.NoError(t, err)
			return answer.Content[0].(*mcp.TextContent).Text
		},
	}
	id := w.Submit(`{"contract": "release", "idempotency_key": "010", "name": "2026-01-02", "input": {"version": "1.10", "commit": "1234e56"}}`)
	const typed = "# release\n---\ncontract: release\nidempotency_key: 010\nname:\t2026-01-02\ninput:\n  <<: {version: 1.10}\n  commit: 1234e56\n"
	w.Await(id, func(s events.Status) bool { return s.WaitingFor != "" })
	code, text := send(http.MethodPost, "/v1/drives", "{\"name\": \"a\",\n\"name\": \"b\"}")
	assert.Equal(t, http.StatusBadRequest, code, "this answer has no place for a warning")
	assert.Contains(t, string(text), "line 2: name: is already given")
	code, text = send(http.MethodPost, "/v1/jobs/"+id+"/signal", powerShell("{\"name\": \"stop\",\n\"name\": \"go\", \"payload\": [1.10,\"東京\"]}\n"))
	require.Equal(t, http.StatusOK, code, "%s", text)
	assert.Contains(t, string(text), "line 2: name: is already given")
	w.Await(id, harness.Final)

	for name, submit := range ways {
		assert.Contains(t, submit(typed), id, name)
		// Only a reply on NATS has no place for a warning, and so refuses.
		slipped := submit(typed + "  city: Zürich #1\n")
		assert.Regexp(t, `(:|line )9: input.city: YAML takes .*#1.* for a comment`, slipped, name)
		assert.Equal(t, name != "NATS", strings.Contains(slipped, id), "%s: %s", name, slipped)
	}
	code, text = send(http.MethodGet, "/v1/jobs/"+id+"/logs/show/stdout?follow=no", "")
	assert.Equal(t, http.StatusOK, code, "%s", text)
	evidence := w.Evidence(id)
	assert.Equal(t, "1.10 1234e56 Zürich\n[1.10,\"東京\"]", strings.TrimSpace(evidence.File("logs/show.stdout")))
	assert.Contains(t, evidence.File("events.jsonl"), "files.pythonhosted.org")
	assert.NotContains(t, evidence.File("events.jsonl"), "set:pypi")
}

func TestEachCommandWarnsOfASlipInTheFilesThatItReads(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("contracts/nap.yaml", "agent_compute_contract:\n  owner: team #1\nsteps: [{sleep: 0s}]")
	w.Configure("contracts: ./contracts\ncredentials: {unused: {from_file: ~/key}}")
	w.Write("job.yaml", "contract: nap\nname: build #1")
	const ofConfig, ofContract = "triplane.yaml:2: credentials.unused.from_file: only a shell", "nap.yaml:2: agent_compute_contract.owner: YAML takes"
	server := w.Up("--listen", anyPort)
	for _, command := range []string{"validate", "explain", "submit", "run"} {
		r := w.Run(command, "job.yaml", "--json").Exits(0)
		assert.True(t, json.Valid([]byte(r.Stdout)), r.Stdout)
		for _, warning := range []string{"warning: job.yaml:2: name: YAML takes", ofConfig, ofContract} {
			assert.Equal(t, 1, strings.Count(r.Stderr, warning), "%s: %s", command, r.Stderr)
		}
	}
	log := server.Stop().Stderr
	assert.Contains(t, log, ofConfig)
	assert.Contains(t, log, ofContract)
}
