package contract_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
)

const (
	oneStep = "steps: [{run: make}]\n"
	digestA = "sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	digestB = "sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
)

func inContract(fields string) string  { return "agent_compute_contract: {" + fields + "}\n" }
func inExecution(fields string) string { return inContract("execution_plane: {" + fields + "}") }
func inNetwork(fields string) string   { return inExecution("network: {" + fields + "}") }

func parse(t testing.TB, text string) *contract.Document {
	t.Helper()
	file, err := contract.Parse("job.yaml", []byte(text))
	require.NoError(t, err, text)
	return file
}

// refusal is a file with exactly one problem: the end of its field, and words of its message or fix.
type refusal struct{ text, field, says string }

func (r refusal) check(t *testing.T, err error) {
	t.Helper()
	var problems contract.Problems
	if assert.ErrorAs(t, err, &problems, "%.200s", r.text) && assert.Len(t, problems, 1, "%.200s", r.text) {
		assert.True(t, strings.HasSuffix(problems[0].Field, r.field), "%v is not about %s", err, r.field)
		assert.Contains(t, problems[0].Message+"; "+problems[0].Fix, r.says)
		assert.NotEmpty(t, problems[0].Fix, r.text)
	}
}

func parseRefuses(t *testing.T, refusals []refusal) {
	t.Helper()
	for _, r := range refusals {
		_, err := contract.Parse("job.yaml", []byte(r.text))
		r.check(t, err)
	}
}

func TestParseListsEveryProblemInOrder(t *testing.T) {
	_, err := contract.Parse("job.yaml", []byte(`env:
  TRIPLANE_OUTPUT: x
steps:
  - run: make
    timout: 5m
    network: [a.test]
  - sleep: soon
agent_compute_contract:
  execution_plane:
    isolation: gvsior
`))
	assert.EqualError(t, err, `job.yaml:2: env.TRIPLANE_OUTPUT: names that start with TRIPLANE_ are reserved; choose another name
job.yaml:5: steps[0].timout: unknown field; did you mean "timeout"?
job.yaml:6: steps[0].network[0]: the contract does not allow a.test, and a step can only narrow it; remove it, or allow it under agent_compute_contract.execution_plane.network
job.yaml:7: steps[1].sleep: "soon" is not a duration; write it like 30s, 5m, 1h30m or 7d
job.yaml:10: agent_compute_contract.execution_plane.isolation: unknown value "gvsior"; did you mean "gvisor"?`)
}

func TestParseRefusesSteps(t *testing.T) {
	parseRefuses(t, []refusal{
		{"name: idle", "steps", "has no steps"},
		{"steps: [make]", "steps[0]", "expected a map"},
		{"steps: [{name: a}]", "steps[0]", "nothing to do"},
		{"steps: [{rnu: a}]", "steps[0].rnu", `"run"`},
		{"steps: [{run: a, sleep: 1s}]", "steps[0]", "more than one"},
		{"steps: [{run: ''}]", "run", "is empty"},
		{"steps: [{run: []}]", "run", "is empty"},
		{"steps: [{run: }]", "run", "has no value"},
		{"steps: [{run: ['', a]}]", "run", "names no program"},
		{`steps: [{run: [a, "b\0"]}]`, "run[1]", "NUL"},
		{"steps: [{run: " + strings.Repeat("x", 100<<10+1) + "}]", "run", "keep it to 102400"},
		{"steps: [{run: a, name: ../up}]", "name", "not a valid name"},
		{"steps: [{run: a, name: ..}]", "name", "not a valid name"},
		{"steps: [{run: a, name: unit tests}]", "name", "not a valid name"},
		{"steps: [{run: a, name: Unit}]\nchecks: [{run: b, name: unit}]", "checks[0].name", "also the name of steps[0]"},
		{"steps: [{run: a, name: step-2}, {run: b}]", "steps[1].name", "also the name"},
		{"steps: [{run: a, required: true}]", "required", "only to checks"},
		{"steps: [{run: a, retries: -1}]", "retries", "0 to 100"},
		{"steps: [{run: a, timeout: 30}]", "timeout", "like 30s"},
		{"steps: [{run: a, network: allow_all}]", "network", "neither deny_all nor a list"},
		{"steps: [{run: a, network: }]", "network", "has no value"},
		{"steps: [{sleep: 1s, timeout: 2s}]", "timeout", "no effect"},
		{"steps: [{approval: why, env: {A: b}}]", "env", "no effect"},
		{oneStep + "checks: [{approval: why}]", "checks[0]", "can only run"},
		{"steps: [" + strings.Repeat("{run: a},", 1001) + "]", "steps", "at most 1000"},
	})
}

func TestParseRefusesJobFields(t *testing.T) {
	refusals := []refusal{
		{"env: {1A: b}", "env.1A", "variable name"},
		{"env: {A=B: b}", "env.A=B", "variable name"},
		{"env: {INPUT_ID: b}", "env.INPUT_ID", "reserved"},
		{"input: {a-b: 1, A_B: 2}", "input.a-b", "INPUT_A_B"},
		{`name: "a\e[2J"`, "name", "control character"},
		{"contract: ../other", "contract", "not a valid name"},
		{"contract: fix\n" + inContract(""), "contract", "has one of its own"},
		{"idempotency_key: ''", "idempotency_key", "is empty"},
		{"image: https://registry.test/a", "image", "not an image"},
		{"source: {}", "source", "exactly one place"},
		{"source: {git: a, dir: b}", "source", "exactly one place"},
		{"source: {dir: a, commit: main}", "source.commit", "as it is now"},
		{"source: {git: a, commit: --all}", "source.commit", "not a commit"},
		{"source: {git: a, include: [b]}", "source.include", "no ignored files"},
		{"source: {git: --help}", "source.git", "not a repository"},
		{"source: {git: 'ext::true'}", "source.git", "not a repository"},
		{"source: {git: 'https://me:pw@git.test/a'}", "source.git", "holds a password"},
		{"source: {pack: '" + digestA + "', commit: main}", "source.commit", "full id"},
		{"source: {archive: abc}", "source.archive", "not a digest"},
		{"files: {../a: {path: a}}", "files.../a", "plain relative path"},
		{"files: {/a: {path: a}}", "files./a", "plain relative path"},
		{"files: {a: {path: a}, a/b: {path: b}}", "files.a/b", "is a file too"},
		{"files: {a: {}}", "files.a", "exactly one place"},
		{"files: {a: {s3: 'https://b/k'}}", "files.a.s3", "s3://bucket/key"},
		{"files: {a: {s3: 's3://b/in/../k'}}", "files.a.s3", "is not a plain key"},
		{"files: {a: {s3: 's3://b/k', digest: abc}}", "files.a.digest", "is not a digest"},
		{"files: {a: {path: a, version: v1}}", "files.a", "only a file in S3"},
		{"artifacts: [/etc/passwd]", "artifacts[0]", "not relative"},
		{"artifacts: [a/../../b]", "artifacts[0]", "not relative"},
		{"artifacts: ['a[']", "artifacts[0]", "not a valid glob"},
		{"artifacts: ['{a,b}{a,b}{a,b}{a,b}{a,b}']", "artifacts[0]", "too many alternatives"},
		{`scope: {exclude: ['src\secret']}`, "exclude[0]", "use /"},
		{"scope: {paths: ['!vendor']}", "paths[0]", "negated"},
		{"scope: {}", "scope", "bounds nothing"},
		{"scope: {paths: []}", "scope.paths", "is empty"},
		{"scope: {max_files: 0}", "scope.max_files", "cannot be 0"},
	}
	for i := range refusals {
		refusals[i].text = oneStep + refusals[i].text
	}
	parseRefuses(t, refusals)
}

func TestParseRefusesContractFields(t *testing.T) {
	parseRefuses(t, []refusal{
		{inContract("input: {id: }"), "input.id", "has no value"},
		{inContract("input: {id: Required}"), "input.id", "write required"},
		{inContract("input: {id: {type: int}}"), "id.type", `"integer"`},
		{inContract("input: {id: {pattern: '('}}"), "id.pattern", "not a regular expression"},
		{inContract("input: {id: {pattern: '.{1,1000}.{1,1000}'}}"), "id.pattern", "too complex"},
		{inContract("input: {id: {enum: []}}"), "id.enum", "is empty"},
		{inContract("input: {id: {type: integer, enum: [1, x]}}"), "id.enum[1]", "not of type integer"},
		{inContract("input: {id: {enum: [a], default: b}}"), "id.default", "not in the contract's enum"},
		{inContract("input: {a_id: x, b_id: y}, control_plane: {idempotency_key: id}"), "idempotency_key[0]", "a_id or b_id"},
		{inContract("input: {a_id: x}, control_plane: {idempotency_key: a_plus_id}"), "idempotency_key[1]", "second time"},
		{inContract("input: {issue: x}, control_plane: {idempotency_key: [isue]}"), "idempotency_key[0]", `"issue"`},
		{inContract("control_plane: {entry: public}"), "entry", "use authenticated_function"},
		{inContract("control_plane: {max_attempts: 0}"), "max_attempts", "cannot be 0"},
		{inContract("control_plane: {pause_before: [lunch]}"), "pause_before[0]", "scope_expansion"},
		{inContract("evidence_plane: {required: [diff]}"), "required[0]", `"git_diff"`},
		{inContract("cleanup: {stop_sandbox: never}"), "stop_sandbox", "use always"},
		{inContract("cleanup: {revoke_job_grants: never}"), "revoke_job_grants", "use always"},
		{inContract("control_plane: {durable_state: memory}"), "durable_state", "use workflow"},
		{inNetwork("credential_mode: guest"), "credential_mode", "host_brokered, none"},
		{inExecution("isolation: ''"), "isolation", "unknown value"},
		{inExecution("image_digest: latest"), "image_digest", "write pinned"},
		{inExecution("failover_regions: [b]"), "failover_regions", "give region too"},
		{inExecution("resources: {memory: 512}"), "memory", "like 512MiB"},
		{inExecution("resources: {memory: 0}"), "memory", "cannot be 0"},
		{inExecution("resources: {cpu: -1}"), "cpu", "0.01 to 4096"},
		{inExecution("commands: "), "commands", "is empty"},
		{inExecution("authority: {repository: admin}"), "authority.repository", "none, read, write"},
		{inExecution("filesystem: {write: [//proc/sys/]}"), "write[0]", "belongs to the sandbox"},
		{inExecution("filesystem: {write: [/tmp/../dev]}"), "write[0]", "not an absolute path"},
		{inExecution("filesystem: {write: [out]}"), "write[0]", "not an absolute path"},
		{inExecution("filesystem: {write: ['/workspace/**']}"), "write[0]", "is a glob"},
		{inExecution("filesystem: {read: [/home]}"), "read[0]", "no path of the host"},
		{inExecution("filesystem: {read: [/usrdata]}"), "read[0]", "no path of the host"},
		{inExecution("filesystem: {read: [/workspace/docs], write: [/tmp]}"), "read[0]", "only be shown whole"},
		{inNetwork("allow: ['']"), "allow[0]", "is empty"},
		{inNetwork("allow: ['https://a.test/v1']"), "allow[0]", `write "a.test"`},
		{inNetwork("allow: [10.0.0.0/23]"), "allow[0]", "broad_cidr_access"},
		{inNetwork("allow: ['2001:db8::/63']"), "allow[0]", "wider than /64"},
		{inNetwork("allow: ['::ffff:0:0/96']"), "allow[0]", "0.0.0.0/0 is wider"},
		{inNetwork("allow: [{host: a.test, methods: []}]"), "methods", "is empty"},
		{inNetwork("allow: [{host: a.test, methods: ['*']}]"), "methods[0]", "not an HTTP method"},
		{inNetwork("allow: [{host: a.test, ports: [0]}]"), "ports[0]", "not a port"},
		{inNetwork("allow: [{host: 'a.test:1', ports: [2]}]"), "host", "every port under ports"},
		{inNetwork("allow: [{host: a.test, paths: [v1]}]"), "paths[0]", "start with /"},
		{inNetwork("allow: [{host: a.test, paths: [/v1], tls: passthrough}]"), "tls", "left unopened"},
		{inNetwork("deny: [{host: a.test, tls: passthrough}]"), "tls", "no effect"},
	})
}

func TestParseRefusesAJobThatContradictsItsContract(t *testing.T) {
	parseRefuses(t, []refusal{
		{"steps: [{action: pay}]", "steps[0].action", "control_plane.actions"},
		{oneStep + inExecution("runtime: function"), "steps[0].run", "runs no job code"},
		{oneStep + "image: b\n" + inExecution("image: a"), "image", `sets the image to "a"`},
		{oneStep + "image: host\n" + inExecution("image_digest: pinned"), "image", "has no digest"},
		{inExecution("image: 'a@" + digestA + "', image_digest: '" + digestB + "'"), "image", digestB},
		{oneStep + "sandbox: {key: a}", "sandbox", "persistent"},
		{oneStep + "idempotency_key: a\n" + inContract("control_plane: {idempotency_key: [id]}"), "idempotency_key", "from the inputs"},
		{oneStep + "source: {dir: .}\n" + inExecution("filesystem: {read: [], write: [/workspace/out]}"), "source", "hides /workspace"},
	})
}

func TestAStepCanOnlyNarrowTheNetwork(t *testing.T) {
	for _, c := range []struct {
		contract, step string
		narrows        bool
	}{
		{"allow: [a.test]", "A.test.", true},
		{"allow: [a.test]", "'a.test:443'", true},
		{"allow: ['a.test:443']", "a.test", true},
		{"allow: ['*.a.test']", "b.c.a.test, '*.c.a.test'", true},
		{"allow: [10.0.0.0/24]", "10.0.0.128/25, 10.0.0.255", true},
		{"allow: [{host: a.test, methods: [GET]}]", "a.test", true},
		{"allow: ['a.test:1', 'a.test:2']", "{host: a.test, ports: [1, 2]}", true},
		{"allow: [a.test], deny: [{host: a.test, paths: [/admin]}]", "a.test", true},
		{"initial: allow_all", "'a.test:22'", true},

		{"allow: ", "a.test", false},
		{"allow: [a.test]", "b.test", false},
		{"allow: [a.test]", "'a.test:22'", false},
		{"allow: ['a.test:22']", "a.test", false},
		{"allow: [a.test]", "{host: a.test, ports: [443, 22]}", false},
		{"allow: [a.test]", "{host: a.test, tls: passthrough}", false},
		{"allow: [b.a.test]", "'*.a.test'", false},
		{"allow: ['*.a.test']", "a.test", false},
		{"allow: ['*.a.test']", "ba.test", false},
		{"allow: [10.0.0.0/24]", "10.0.0.0/23", false},
		{"allow: [10.0.0.0/24]", "10.0.1.0", false},
		{"allow: [{host: a.test, methods: [GET]}]", "{host: a.test, methods: [POST]}", false},
		{"initial: allow_all, deny: ['*.test']", "a.test", false},
	} {
		text := inNetwork(c.contract) + "steps: [{run: a, network: [" + c.step + "]}]"
		if _, err := contract.Parse("job.yaml", []byte(text)); c.narrows {
			assert.NoError(t, err, text)
		} else {
			refusal{text, "steps[0].network[0]", "can only narrow"}.check(t, err)
		}
	}
}

func TestBare(t *testing.T) {
	assert.True(t, parse(t, inContract("input: {id: required}, evidence_plane: {promote_if: [required_tests_pass]}")).Bare())
	assert.True(t, parse(t, inContract("")+"checks: [{run: make}]").Bare())
	assert.False(t, parse(t, inContract("")+oneStep).Bare())
	assert.False(t, parse(t, "contract: fix").Bare())
}

func TestLocateFindsWhatResolveReported(t *testing.T) {
	file := parse(t, oneStep+"input:\n  other: 1\n"+inContract("input: {id: required}"))
	_, err := contract.Resolve(file.Job, nil)
	var problems contract.Problems
	require.ErrorAs(t, err, &problems)
	assert.EqualError(t, file.Locate(problems),
		"job.yaml:2: input.id: the contract requires it; give it under input, or with --input id=VALUE\n"+
			"job.yaml:3: input.other: the contract has no such input; use id")
}
