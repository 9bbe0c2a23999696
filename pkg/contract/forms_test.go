package contract_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/triplane-run/triplane/pkg/contract"
)

func everything(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/everything.yaml")
	require.NoError(t, err)
	return string(text)
}

func viaMsgpack(t *testing.T, job contract.Job) (back contract.Job) {
	t.Helper()
	var stored bytes.Buffer
	encoder, decoder := msgpack.NewEncoder(&stored), msgpack.NewDecoder(&stored)
	encoder.SetCustomStructTag("json")
	decoder.SetCustomStructTag("json")
	require.NoError(t, encoder.Encode(job))
	require.NoError(t, decoder.Decode(&back))
	return back
}

func assertRoundTrips(t *testing.T, job contract.Job) {
	t.Helper()
	assert.Equal(t, job, viaMsgpack(t, job), "through msgpack")

	text, err := json.Marshal(job)
	require.NoError(t, err)
	assert.Equal(t, job, parse(t, string(text)).Job, "through Parse")
	var back contract.Job
	require.NoError(t, json.Unmarshal(text, &back))
	assert.Equal(t, job, back, "through encoding/json")
}

func TestJobsRoundTrip(t *testing.T) {
	for _, text := range []string{
		everything(t),
		oneStep + "source: {dir: ., include: [.env]}\nidempotency_key: once\nenv: {}\nchecks: []\n" + inContract("input: {id: {default: a}}"),
		oneStep + "source: {archive: '" + digestA + "', pack: '" + digestB + "', commit: " + digestA[7:] + "}",
	} {
		assertRoundTrips(t, parse(t, text).Job)
		assertRoundTrips(t, resolve(t, text))
	}
}

func TestNothingWritableIsNotTheDefault(t *testing.T) {
	for written, want := range map[string][]string{"": {"/workspace", "/tmp"}, "write: []": {}, "write: ": {}} {
		job := parse(t, oneStep+inExecution("filesystem: {"+written+"}")).Job
		assertRoundTrips(t, job)
		job, err := contract.Resolve(job, nil)
		require.NoError(t, err)
		assert.Equal(t, want, job.Contract.Execution.Filesystem.Write, written)
		assertRoundTrips(t, job)
	}
}

func TestJSONHasTheFormsThatUsersWrite(t *testing.T) {
	const written = `{
		"agent_compute_contract": {
			"input": {"a": "required", "b": "fixed", "c": {"type": "integer"}},
			"execution_plane": {
				"resources": {"memory": "512MiB"},
				"network": {"allow": ["a.test:8080", "192.0.2.1", {"host": "b.test", "methods": ["GET"]}]}
			}
		},
		"steps": [
			{"run": "make", "timeout": "30s", "network": "deny_all"},
			{"run": ["make", "test"], "network": ["a.test:8080"]}
		]
	}`
	text, err := json.Marshal(parse(t, written).Job)
	require.NoError(t, err)
	assert.JSONEq(t, written, string(text))

	text, err = json.Marshal(contract.InputRule{Fixed: new("required")})
	require.NoError(t, err)
	assert.JSONEq(t, `{"enum": ["required"], "default": "required"}`, string(text))
}

func TestCommandString(t *testing.T) {
	assert.Equal(t, "a | b", contract.Command{Shell: "a | b"}.String())
	assert.Equal(t, `'a=b' -x=1 '' 'it'\''s $HOME'`, contract.Command{Args: []string{"a=b", "-x=1", "", "it's $HOME"}}.String())
}

// FuzzParse holds that whatever resolves can be stored, and resolves to the same again.
func FuzzParse(f *testing.F) {
	f.Add(everything(f))
	f.Add(oneStep + inNetwork("allow: ['*.bücher.test:8080', '::ffff:10.0.0.0/120', {host: a, paths: [/a]}]"))
	f.Add(oneStep + inNetwork("allow: [set:npm], deny: [set:go]"))
	f.Add(`{"steps": [{"run": ["a"]}], "files": {"a/b": {"path": "c"}}, "timeout": "1d"}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := contract.Parse("job.yaml", []byte(text))
		if err != nil {
			assert.NotEmpty(t, err.Error())
			return
		}
		job, err := contract.Resolve(file.Job, nil)
		if err != nil {
			return
		}
		assertRoundTrips(t, job)
		again, err := contract.Resolve(job, nil)
		require.NoError(t, err)
		assert.Equal(t, job, again)
	})
}
