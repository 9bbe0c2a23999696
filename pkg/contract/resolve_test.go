package contract_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
)

func resolve(t *testing.T, text string) contract.Job {
	t.Helper()
	job, err := contract.Resolve(parse(t, text).Job, nil)
	require.NoError(t, err, text)
	return job
}

func TestResolveFillsInTheStrictestDefaults(t *testing.T) {
	run := contract.Command{Shell: "make"}
	assert.Equal(t, contract.Job{
		Setup:  []contract.Step{{Name: "setup-1", Run: run}},
		Steps:  []contract.Step{{Name: "step-1", Run: run}},
		Checks: []contract.Step{{Name: "check-1", Run: run, Network: &contract.StepNetwork{}}},
		Contract: &contract.Contract{
			Control: contract.ControlPlane{Entry: "authenticated_function", DurableState: "workflow", MaxAttempts: 3},
			Execution: contract.ExecutionPlane{
				Runtime: "sandbox", Isolation: contract.Namespace, SessionTimeoutSeconds: 3600,
				Limits:     contract.Limits{LogSize: 64 << 20, ArtifactSize: 1 << 30, DiffSize: 64 << 20},
				Filesystem: contract.Filesystem{Read: []string{"/workspace"}, Write: []string{"/workspace", "/tmp"}},
				Network:    contract.Network{Initial: contract.DenyAll, CredentialMode: contract.HostBrokered},
			},
			Evidence: contract.EvidencePlane{Destination: contract.BuiltInDestination},
			Cleanup:  contract.Cleanup{StopSandbox: "always", DeleteEphemeralWorkspace: new(true), RevokeJobGrants: "always"},
		},
	}, resolve(t, oneStep+"setup: [{run: make}]\nchecks: [{run: make}]"))
}

func TestResolveEverything(t *testing.T) {
	job := resolve(t, everything(t))
	assert.Equal(t, map[string]string{
		"repository": "acme/billing", "base_commit": "1234567", "ticket_id": "0071",
		"dry-run": "true", "currency": "EUR", "note": "",
	}, job.Input)
	assert.Equal(t, contract.KeyParts{"repository", "base_commit", "ticket_id"}, job.Contract.Control.IdempotencyKey)
	assert.Len(t, job.Scopes(), 2)

	execution := job.Contract.Execution
	assert.Equal(t, "golang:1.26", execution.Image)
	assert.Equal(t, []string{"/workspace", "/tmp", "/var/cache"}, execution.Filesystem.Write)
	assert.Equal(t, contract.DenyAll, execution.Network.Initial)
	assert.Equal(t, "proxy.test", execution.Network.Allow[0].Host)
	assert.Equal(t, []contract.NetworkRule{
		{Host: "api.model.test", Methods: []string{"POST"}, Paths: []string{"/v1/**"}},
		{Host: "10.1.2.3/32", Ports: []uint16{5432}},
	}, job.Steps[0].Network.Allow)
}

func TestResolveRefuses(t *testing.T) {
	with := func(rule, value string) string {
		return oneStep + inContract("input: {id: "+rule+"}") + "input: {" + value + "}"
	}
	for _, r := range []refusal{
		{inContract(""), "steps", "has no steps"},
		{"contract: fix", "contract", "is registered"},
		{with("required", ""), "input.id", "requires it"},
		{with("required", "id: ''"), "input.id", "is empty"},
		{with("{type: string}", ""), "input.id", "requires it"},
		{with("fixed", "id: other"), "input.id", `fixes it to "fixed"`},
		{with("fixed", "idd: x"), "input.idd", `did you mean "id"?`},
		{with("{type: integer}", "id: 1.5"), "input.id", "not of type integer"},
		{with("{type: number}", "id: Inf"), "input.id", "not of type number"},
		{with("{type: boolean}", "id: 1"), "input.id", "not of type boolean"},
		{with("{pattern: 'a|b'}", "id: ab"), "input.id", "does not match"},
		{with("{pattern: '^a$'}", `id: "a\n"`), "input.id", "does not match"},
		{with("{enum: [red, green]}", "id: gren"), "input.id", `did you mean "green"?`},
		{oneStep + inContract("control_plane: {idempotency_key: id}"), "idempotency_key[0]", "names no input"},
		{oneStep + inContract("evidence_plane: {promote_if: [diff_within_scope]}"), "promote_if[0]", "no scope"},
		{
			oneStep + "checks: [{run: a, required: no}]\n" + inContract("evidence_plane: {promote_if: [required_tests_pass]}"),
			"promote_if[0]", "no required check",
		},
		{oneStep + "input: {base_commit: abcdef1}\nsource: {git: ., commit: abcdef2}", "input.base_commit", "not the source's commit"},
		{"steps: [{run: &a " + strings.Repeat("x", 100_000) + "}" + strings.Repeat(",{run: *a}", 5) + "]", "", "larger than 512KiB"},
	} {
		_, err := contract.Resolve(parse(t, r.text).Job, nil)
		r.check(t, err)
	}
}

func TestResolveAccepts(t *testing.T) {
	for text, want := range map[string]map[string]string{
		"input: {id: fixed}\n" + inContract("input: {id: fixed}"):                 {"id": "fixed"},
		"input: {id: ab}\n" + inContract("input: {id: {pattern: 'a|ab'}}"):        {"id": "ab"},
		"input: {id: ab}\n" + inContract("input: {id: {pattern: '^.{1,1000}$'}}"): {"id": "ab"},
		"input: {id: -1.50}\n" + inContract("input: {id: {type: number}}"):        {"id": "-1.50"},
		inContract("input: {id: {type: boolean, enum: [no], default: no}}"):       {"id": "false"},
		"input: {base_commit: ABCDEF1}\nsource: {git: ., commit: abcdef12}":       {"base_commit": "ABCDEF1"},
		"input: {base_commit: abcdef1}\nsource: {git: ., commit: main}":           {"base_commit": "abcdef1"},
	} {
		assert.Equal(t, want, resolve(t, oneStep+text).Input, text)
	}
	assert.Len(t, resolve(t, "steps: ["+strings.Repeat("{run: a, env: {A: b}, timeout: 1m},", 1000)+"]").Steps, 1000)
}

func TestResolveChecksAJobBuiltInGo(t *testing.T) {
	build := func() contract.Job {
		return contract.Job{
			Steps: []contract.Step{{Run: contract.Command{Args: []string{"make"}}}},
			Contract: &contract.Contract{Execution: contract.ExecutionPlane{
				Network: contract.Network{Allow: []contract.NetworkRule{{Host: "A.Test:8080", Methods: []string{"get"}}}},
			}},
		}
	}
	given := build()
	job, err := contract.Resolve(given, nil)
	require.NoError(t, err)
	assert.Equal(t, build(), given, "the argument changed")
	assert.Equal(t, []contract.NetworkRule{{Host: "a.test", Ports: []uint16{8080}, Methods: []string{"GET"}}},
		job.Contract.Execution.Network.Allow)

	for field, spoil := range map[string]func(*contract.Job){
		"run":     func(j *contract.Job) { j.Steps[0].Run.Shell = "make" },
		"run[0]":  func(j *contract.Job) { j.Steps[0].Run.Args[0] = "\xff" },
		"timeout": func(j *contract.Job) { j.Timeout = -1 },
		"cpu":     func(j *contract.Job) { j.Contract.Execution.Resources.CPU = math.NaN() },
		"memory":  func(j *contract.Job) { j.Contract.Execution.Resources.Memory = -1 },
		"host":    func(j *contract.Job) { j.Contract.Execution.Network.Allow[0].Host = "" },
		"input.id": func(j *contract.Job) {
			j.Contract.Input = map[string]contract.InputRule{"id": {Fixed: new("a"), Type: "string"}}
		},
	} {
		job := build()
		spoil(&job)
		_, err := contract.Resolve(job, nil)
		refusal{text: field, field: field}.check(t, err)
	}
}

func TestRegisteredContractSuppliesTheJob(t *testing.T) {
	file := inContract("input: {id: required}") + oneStep +
		"source: {git: a}\nenv: {A: b}\nsetup: [{run: a}]\nchecks: [{run: b}]\nartifacts: [c]\npromote: {action: d}\n"
	registered := parse(t, file).Job
	job, err := contract.Resolve(parse(t, "contract: fix\ninput: {id: 7}").Job, &registered)
	require.NoError(t, err)

	want := resolve(t, file+"input: {id: 7}")
	want.ContractName = "fix"
	assert.Equal(t, want, job)
	assertRoundTrips(t, job)

	job.Env["A"], job.Source.Git, job.Artifacts[0] = "changed", "changed", "changed"
	assert.Equal(t, parse(t, file).Job, registered, "the result shares memory with the registered contract")
}

func TestAJobCannotSubvertARegisteredContract(t *testing.T) {
	const (
		setup   = "setup: [{run: a}]\n"
		checks  = "checks: [{run: a}]\n"
		source  = "source: {git: a}\n"
		promote = "promote: {action: a}\n"
		env     = "env: {PATH: /workspace}\n"
	)
	for _, c := range []struct{ carried, job, refused string }{
		{oneStep, oneStep, "steps"},
		{source, oneStep + source, "source"},
		{setup, oneStep + setup, "setup"},
		{checks, oneStep + checks, "checks"},
		{promote, oneStep + promote, "promote"},
		{env, oneStep + env, "env"},
		{"artifacts: [a]", oneStep + "artifacts: [b]", "artifacts"},
		{oneStep, setup, "setup"},
		{oneStep, checks, "checks"},
		{oneStep, promote, "promote"},
		{oneStep, env, "env"},
		{checks, oneStep + setup, "setup"},
		{checks, oneStep + env, "env"},
		{checks, oneStep + "image: mine", "image"},
		{"", "steps: [{run: a, network: [a.test]}]", "steps[0].network[0]"},

		{"", oneStep + source + setup + checks + promote + env + "image: mine", ""},
		{checks, "steps: [{run: a, env: {A: b}}]\nartifacts: [a]\n" + source + promote, ""},
		{oneStep, source + "files: {a: {path: a}}", ""},
	} {
		registered := parse(t, inContract("")+c.carried).Job
		if _, err := contract.Resolve(parse(t, "contract: fix\n"+c.job).Job, &registered); c.refused == "" {
			assert.NoError(t, err, c.job)
		} else {
			refusal{text: c.carried + c.job, field: c.refused}.check(t, err)
		}
	}

	registered := parse(t, inContract("")).Job
	forged := resolve(t, oneStep+inNetwork("initial: allow_all"))
	forged.ContractName = "fix"
	_, err := contract.Resolve(forged, &registered)
	refusal{field: "contract", says: "has one of its own"}.check(t, err)

	_, err = contract.Resolve(parse(t, "contract: fix").Job, &contract.Job{})
	assert.ErrorContains(t, err, "the registered contract is not valid: agent_compute_contract: is missing")
}

func TestKey(t *testing.T) {
	keyed := func(jobType, parts, input string) contract.Job {
		return resolve(t, oneStep+"input: {"+input+"}\n"+inContract("job_type: "+jobType+", control_plane: {idempotency_key: "+parts+"}"))
	}
	first := keyed("fix", "a_plus_b", "a: 1, b: 23")
	assert.Equal(t, first.Key(), keyed("fix", "[b, a]", "a: 1, b: 23, other: 4").Key())
	assert.Empty(t, resolve(t, oneStep).Key())

	named := first
	named.ContractName = "fix"
	seen := map[string]bool{"": true}
	for _, job := range []contract.Job{
		first,
		named,
		keyed("import", "a_plus_b", "a: 1, b: 23"),
		keyed("fix", "a_plus_b", "a: 12, b: 3"),
		keyed("fix", "a", "a: '1&input.b=23'"),
		resolve(t, oneStep+"idempotency_key: '"+first.Key()+"'"),
	} {
		assert.False(t, seen[job.Key()], job.Key())
		seen[job.Key()] = true
	}
}
