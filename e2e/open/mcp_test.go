package open

import (
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// agent is a client of `triplane mcp`.
type agent struct {
	t *testing.T
	*mcp.ClientSession
}

func newAgent(t *testing.T, w *harness.World, flags ...string) agent {
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: w.Command(append([]string{"mcp"}, flags...)...), TerminateDuration: w.Patience}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, session.Close(), "it exits 0 once its stdin ends") })
	return agent{t, session}
}

type arguments = map[string]any

// result has the fields of every tool's.
type result struct {
	ID, State, Reason, Stdout, Stderr, Content, Encoding, Patch string

	WaitingFor     string `json:"waiting_for"`
	EvidenceDigest string `json:"evidence_digest"`
	ExitCode       int    `json:"exit_code"`
	StdoutNext     int    `json:"stdout_next"`
	Number         int
	Verified       bool
	File           struct{ Content string }
	Sandboxes      []struct{ Key, Job, State string }
}

func (a agent) try(tool string, args arguments) (text string, failed bool) {
	a.t.Helper()
	answer, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
	require.NoError(a.t, err)
	return answer.Content[0].(*mcp.TextContent).Text, answer.IsError
}

func (a agent) call(tool string, args arguments) (r result) {
	a.t.Helper()
	text, failed := a.try(tool, args)
	require.False(a.t, failed, text)
	require.NoError(a.t, json.Unmarshal([]byte(text), &r))
	return r
}

func (a agent) refused(tool string, args arguments, says string) {
	a.t.Helper()
	text, failed := a.try(tool, args)
	require.True(a.t, failed, text)
	assert.Contains(a.t, text, says)
}

// patient keeps a busy machine from turning a wait into a poll.
func patient(args arguments) arguments {
	args["wait_seconds"] = 600
	return args
}

func TestAnAgentWorksInASandbox(t *testing.T) {
	t.Parallel()
	w := up(t)
	w.Write("project/price", "41\n")
	w.Write("private", "not for agents")
	a := newAgent(t, w, "--root", "project")
	a.refused("sandbox_open", arguments{"dir": ".."}, "forbidden: ")
	a.refused("job_submit", arguments{"job": "{steps: [{run: 'true'}], files: {f: {path: " + w.Path("private") + "}}}"}, "forbidden: ")
	a.refused("sandbox_open", arguments{"job": "stepz: []"}, "steps")

	id := a.call("sandbox_open", patient(arguments{"dir": ".", "key": "desk"})).ID
	in := func(args arguments) arguments {
		args["sandbox"] = "desk"
		return args
	}
	ran := a.call("sandbox_run", patient(in(arguments{"command": "cat price -; echo $A >&2; exit 3", "stdin": "fed", "env": arguments{"A": "b"}})))
	assert.Equal(t, result{Number: 1, State: "failed", ExitCode: 3, Stdout: "41\nfed", Stderr: "b\n", StdoutNext: 6}, ran)
	assert.Regexp(t, `(?s)^1\n2\n.*bytes left out: use sandbox_output with stdout_from 8192.*\n50000\n$`, a.call("sandbox_run", patient(in(arguments{"command": "seq 50000"}))).Stdout)
	assert.Equal(t, "timed_out", a.call("sandbox_run", patient(in(arguments{"command": "sleep 800", "timeout_seconds": 1}))).State)

	slow := a.call("sandbox_run", in(arguments{"command": "echo begun; cat", "keep_stdin": true, "wait_seconds": 0}))
	assert.Equal(t, "running", slow.State)
	a.call("sandbox_input", in(arguments{"number": slow.Number, "text": "one "}))
	a.call("sandbox_input", in(arguments{"number": slow.Number, "text": "two", "end": true}))
	assert.Equal(t, "begun\none two", slow.Stdout+a.call("sandbox_output", patient(in(arguments{"number": slow.Number, "stdout_from": slow.StdoutNext}))).Stdout)
	server := a.call("sandbox_run", in(arguments{"command": "exec sleep 800", "background": true}))
	a.call("sandbox_signal", in(arguments{"number": server.Number}))
	assert.Equal(t, 143, a.call("sandbox_output", patient(in(arguments{"number": server.Number}))).ExitCode)

	a.call("sandbox_write", in(arguments{"path": "price", "content": "42\n"}))
	a.call("sandbox_write", in(arguments{"path": "/tmp/bytes", "content": "/wA=", "encoding": "base64"}))
	a.call("sandbox_network", in(arguments{"only": []string{}}))
	assert.Equal(t, "command", a.call("sandbox_stop", in(arguments{})).WaitingFor)
	w.AwaitListed(id)
	assert.Equal(t, []struct{ Key, Job, State string }{{"desk", id, "stopped"}}, a.call("sandbox_list", arguments{}).Sandboxes)
	assert.Equal(t, result{Content: "/wA=", Encoding: "base64"}, a.call("sandbox_read", in(arguments{"path": "/tmp/bytes"})))
	a.refused("sandbox_read", in(arguments{"path": "absent"}), "not_found: ")

	assert.Equal(t, "succeeded", a.call("sandbox_close", patient(in(arguments{}))).State)
	evidence := a.call("job_evidence", arguments{"job_id": id})
	assert.True(t, evidence.Verified)
	assert.Contains(t, evidence.Patch, "-41\n+42\n")
	assert.Equal(t, "41\nfed", a.call("job_evidence", arguments{"job_id": id, "file": "commands/1.stdout"}).File.Content)
	a.refused("job_evidence", arguments{"job_id": id, "file": "../" + w.Path("private")}, "not_found: ")
	assert.Equal(t, "41\n", w.Read("project/price"))
}

// The server acts as the operator here, who may approve anything.
func TestAnAgentCannotApprove(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("contracts/reviewed.yaml", "agent_compute_contract: {evidence_plane: {promote_if: [reviewer_approves]}}")
	w.Configure("contracts: ./contracts")
	w.Up()
	a := newAgent(t, w, "--contract", "reviewed")

	var names []string
	for tool, err := range a.Tools(t.Context(), nil) {
		require.NoError(t, err)
		names = append(names, tool.Name)
	}
	assert.ElementsMatch(t, []string{
		"sandbox_open", "sandbox_run", "sandbox_output", "sandbox_input", "sandbox_signal", "sandbox_read", "sandbox_write", "sandbox_network",
		"sandbox_stop", "sandbox_close", "sandbox_list", "job_submit", "job_status", "job_evidence", "job_cancel",
	}, names, "a new tool must not review")

	a.refused("job_submit", arguments{"job": "{steps: [{run: 'true'}], agent_compute_contract: {}}"}, "forbidden: ")
	job := a.call("job_submit", patient(arguments{"job": "steps: [{run: 'echo new >file'}]"}))
	assert.Equal(t, "approval", job.WaitingFor)
	assert.Equal(t, job.EvidenceDigest, a.call("job_evidence", arguments{"job_id": job.ID}).EvidenceDigest)
	a.refused("sandbox_close", arguments{"sandbox": job.ID}, "conflict: ")
	a.refused("job_cancel", arguments{"job_id": job.ID + "/approve?"}, "not_found: ")
	assert.Equal(t, "approval", a.call("job_status", arguments{"job_id": job.ID}).WaitingFor)
	w.Run("approve", job.ID, "--json").OK()
	assert.Equal(t, "succeeded", a.call("job_status", patient(arguments{"job_id": job.ID})).State)

	opened := a.call("sandbox_open", patient(arguments{}))
	assert.Equal(t, string(events.Cancelled), a.call("job_cancel", patient(arguments{"job_id": opened.ID})).State)
}
