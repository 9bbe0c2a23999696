package ceiling_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func read(text string) (ceiling.Policy, error) {
	var p ceiling.Policy
	if _, problems := strictyaml.Decode("", []byte(text), &p); len(problems) > 0 {
		return p, problems
	}
	return p, p.Check().Err()
}

// with returns a ceiling that has these rules.
func with(t *testing.T, rules string) *ceiling.Ceiling {
	t.Helper()
	p, err := read("{version: v7, ceilings: {usual: {tenants: [shop], " + rules + "}}}")
	require.NoError(t, err)
	c, err := p.Select("shop", "")
	require.NoError(t, err)
	return c
}

func stated(t *testing.T, fields string) contract.Job {
	t.Helper()
	doc, err := contract.Parse("", []byte("steps: [{run: 'true'}]\n"+fields))
	require.NoError(t, err)
	job, err := contract.Resolve(doc.Job, nil)
	require.NoError(t, err)
	return ceiling.Stated(job, doc.Job.Contract)
}

func plane(name, fields string) string {
	return "agent_compute_contract: {" + name + "_plane: {" + fields + "}}"
}

func execution(fields string) string { return plane("execution", fields) }

func above(t *testing.T, err error) contract.Problems {
	t.Helper()
	refusal, ok := errors.AsType[*events.Error](err)
	require.True(t, ok, "not refused: %v", err)
	require.Equal(t, events.AbovePolicy, refusal.Code)
	return refusal.Problems
}

func TestATenantAndADataClassChooseTheCeiling(t *testing.T) {
	p, err := read(`
version: v7
ceilings:
  open:   {tenants: ["*"], data_classes: [none, public]}
  shop:   {tenants: [shop], data_classes: [public, internal]}
  strict: {extends: shop, data_classes: [personal]}
`)
	require.NoError(t, err)
	for _, c := range []struct{ tenant, class, want string }{
		{"lab", "", "open"}, {"lab", "none", "open"}, {"lab", "public", "open"}, {"lab", "internal", ""}, {"lab", "personal", ""},
		{"shop", "", "open"}, {"shop", "public", "shop"}, {"shop", "personal", "strict"},
		{"shop", "Personal", ""}, {"shop", "personal ", ""}, {"shop", "*", ""},
	} {
		got, err := p.Select(c.tenant, c.class)
		if c.want == "" {
			assert.Equal(t, "input.data_class", above(t, err)[0].Field)
		} else if assert.NoError(t, err) {
			assert.Equal(t, c.want, got.Name, "%+v", c)
		}
	}
}

func TestAJobThatNoCeilingCoversIsToldWhy(t *testing.T) {
	p, err := read("{version: v7, ceilings: {a: {tenants: [shop], data_classes: [public, personal]}, b: {tenants: [lab], data_classes: [genomes]}}}")
	require.NoError(t, err)
	_, err = p.Select("shop", "")
	require.EqualError(t, above(t, err),
		`input.data_class: no ceiling of policy version "v7" covers the tenant shop with no data class; give the one that fits the job's data: personal, public`)
	_, err = p.Select("guests", "public")
	require.ErrorContains(t, above(t, err), "covers the tenant guests; ask the operator")
	_, err = ceiling.Policy{}.Select("shop", "")
	assert.ErrorContains(t, above(t, err), "has tenants and no policy")
}

func TestACeilingInheritsWhatItLeavesOut(t *testing.T) {
	p, err := read(`
version: v7
ceilings:
  base: {self_approval: true, actions: [a], credentials: [c], resources: {cpu: 8, memory: 16GiB}, network: {allow_all: true, deny: [bad.test]}}
  middle: {extends: base, resources: {cpu: 2}, actions: []}
  leaf: {extends: middle, tenants: [shop], self_approval: false, network: {allow_all: false}}
`)
	require.NoError(t, err)
	c, err := p.Select("shop", "")
	require.NoError(t, err)
	assert.Equal(t, contract.Resources{CPU: 2, Memory: 16 * contract.GiB}, c.Resources)
	assert.Empty(t, c.Actions)
	assert.Equal(t, ceiling.Names{"c"}, c.Credentials)
	assert.False(t, *c.SelfApproval)
	assert.Equal(t, ceiling.Network{AllowAll: new(false), Deny: []contract.NetworkRule{{Host: "bad.test"}}}, c.Network)
}

func TestAFaultyPolicyIsRefused(t *testing.T) {
	one := func(rules string) string { return "{version: v, ceilings: {a: {tenants: [shop], " + rules + "}}}" }
	for text, want := range map[string]string{
		"ceilings: {a: {tenants: [shop]}}":                                "policy.version: is missing",
		"{version: v, ceilings: {a: {}}}":                                 "a.tenants: is missing",
		"{version: v, ceilings: {a: {tenants: [shop]}, b: {extends: a}}}": "the ceiling a also covers",
		"{version: v, ceilings: {a: {extends: b}, b: {extends: a}}}":      "goes round in a circle",
		one("extends: aa"):                                     `no ceiling is named "aa"`,
		one("data_classes: ['*']"):                             "must name one class",
		one("regions: []"):                                     "a.regions: is empty",
		one("isolation: gviser"):                               `did you mean "gvisor"?`,
		one("approvals: [always]"):                             "a.approvals[0]: unknown value",
		one("authority: {repository: all}"):                    "a.authority.repository: unknown value",
		one("actions: ['[']"):                                  "not a valid glob",
		one("network: {allow: [{host: a.test, paths: [v1]}]}"): "a.network.allow[0].paths[0]",
		one("git_urls: ['https://git.test/*']"):                "not a plain http or https URL",
		one("resources: {cpu: -1}"):                            "a.resources.cpu: -1 is out of range",
		one("max_attempts: 1000"):                              "a.max_attempts: 1000 is out of range",
		one("session_timeout: 500ms"):                          "a.session_timeout: is not a whole number",
		one("retain_days: {min: 9, max: 3}"):                   "not a range of days",
		one("retain_days: 0"):                                  "not a number of days",
		one("stores: {evidence: ['*']}"):                       "cannot be a glob",
	} {
		_, err := read(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestEachRuleDeniesUntilItIsWritten(t *testing.T) {
	const inContract = "agent_compute_contract."
	const inExecution = inContract + "execution_plane."
	for _, c := range []struct {
		job, field, rule string
		// The job is above a ceiling with the tight rules, and within one with the lax.
		tight, lax string
		request    ceiling.Request
	}{
		{job: "", field: "contract", rule: "registered_only", tight: "registered_only: true"},
		{job: execution("isolation: namespace"), field: inExecution + "isolation", rule: "isolation", tight: "isolation: gvisor"},
		{job: "image: node:24", field: "image", rule: "images", lax: "images: ['node:*']"},
		{job: "", field: inExecution + "image", rule: "images", tight: "images: ['node:*']"},
		{job: execution("region: near_db"), request: ceiling.Request{Region: "us"}, field: inExecution + "region", rule: "regions", tight: "regions: [eu]", lax: "regions: [eu, us]"},
		{job: execution("region: eu, failover_regions: [us]"), request: ceiling.Request{Failover: []string{"us"}}, field: inExecution + "failover_regions", rule: "regions", tight: "regions: [eu]", lax: "regions: ['*']"},
		{job: "input: {repository: acme/till}", request: ceiling.Request{Repository: "acme/till"}, field: "input.repository", rule: "repositories", lax: "repositories: [acme/*]"},
		{request: ceiling.Request{Fetches: "https://git.test/a.git"}, field: "source.git", rule: "git_urls", lax: "git_urls: ['https://git.test']"},
		{job: execution("network: {initial: allow-all}"), field: inExecution + "network.initial", rule: "network.allow_all", lax: "network: {allow_all: true}"},
		{job: execution("network: {allow: [a.test]}"), field: inExecution + "network.allow[0]", rule: "network.allow", lax: "network: {allow: [{host: A.Test.}]}"},
		{job: execution("network: {allow: [a.test]}"), field: inExecution + "network.allow[0]", rule: "network.deny", tight: "network: {allow_all: true, deny: ['*.test']}", lax: "network: {allow_all: true}"},
		{job: execution("authority: {model: write}"), field: inExecution + "authority.model", rule: "credentials", tight: "credentials: [reader]", lax: "credentials: [reader, writer]"},
		{job: execution("authority: {repository: write}"), field: inExecution + "authority.repository", rule: "credentials", tight: "credentials: ['*']", lax: "authority: {repository: write}"},
		{job: plane("control", "actions: [push]"), field: inContract + "control_plane.actions[0]", rule: "actions", lax: "actions: [push]"},
		{job: "promote: {action: load}", field: "promote.action", rule: "actions", tight: "actions: [load]", lax: "actions: [load, drop]"},
		{job: execution("resources: {cpu: 4.5}"), field: inExecution + "resources.cpu", rule: "resources.cpu", lax: "resources: {cpu: 4.5}"},
		{job: execution("resources: {memory: 2GiB}"), field: inExecution + "resources.memory", rule: "resources.memory", tight: "resources: {memory: 1GiB}"},
		{job: execution("resources: {disk: 9GiB}"), field: inExecution + "resources.disk", rule: "resources.disk", lax: "resources: {disk: 9GiB}"},
		{job: execution("resources: {processes: 5000}"), field: inExecution + "resources.processes", rule: "resources.processes", lax: "resources: {processes: 5000}"},
		{job: execution("limits: {log_size: 64MiB}"), field: inExecution + "limits.log_size", rule: "limits.log_size", tight: "limits: {log_size: 1MiB}"},
		{job: execution("limits: {artifact_size: 2GiB}"), field: inExecution + "limits.artifact_size", rule: "limits.artifact_size", lax: "limits: {artifact_size: 2GiB}"},
		{job: execution("limits: {diff_size: 1GiB}"), field: inExecution + "limits.diff_size", rule: "limits.diff_size", lax: "limits: {diff_size: 1GiB}"},
		{job: execution("session_timeout_seconds: 3601"), field: inExecution + "session_timeout_seconds", rule: "session_timeout", lax: "session_timeout: 2h"},
		{job: "timeout: 2h", field: "timeout", rule: "timeout", tight: "timeout: 1h"},
		{job: plane("control", "max_attempts: 4"), field: inContract + "control_plane.max_attempts", rule: "max_attempts", lax: "max_attempts: 4"},
		{job: plane("evidence", "retain_days: 90"), field: inContract + "evidence_plane.retain_days", rule: "retain_days", lax: "retain_days: 90"},
		{job: plane("evidence", "retain_days: 90"), field: inContract + "evidence_plane.retain_days", rule: "retain_days", tight: "retain_days: {min: 91}", lax: "retain_days: {min: 30}"},
		{job: plane("evidence", "retain_days: 90"), field: inContract + "evidence_plane.retain_days", rule: "retain_days", tight: "retain_days: {max: 89}", lax: "retain_days: {max: 90}"},
		{job: plane("evidence", "destination: vault"), field: inContract + "evidence_plane.destination", rule: "stores.evidence", lax: "stores: {evidence: [vault]}"},
		{job: plane("evidence", "destination: immutable_job_artifacts"), field: inContract + "evidence_plane.destination", rule: "stores.evidence", tight: "stores: {evidence: [vault]}"},
		{job: "agent_compute_contract: {cleanup: {delete_ephemeral_workspace: false}}", field: inContract + "cleanup.delete_ephemeral_workspace", rule: "keep_workspace", lax: "keep_workspace: true"},
		{job: "namespace: a\n" + execution("persistent: true"), field: inExecution + "persistent", rule: "keep_workspace", lax: "keep_workspace: true"},
		{job: "sandbox: {snapshot: snap-0a1b2c3d4e5f60718293}", field: "sandbox.snapshot", rule: "keep_workspace", lax: "keep_workspace: true"},
		{job: "files: {f: {s3: 's3://b1/k'}}", request: ceiling.Request{Inputs: map[string][]string{"f": {"all", "feeds"}}}, field: "files.f", rule: "stores.inputs", lax: "stores: {inputs: [feeds]}"},
	} {
		t.Run(c.rule, func(t *testing.T) {
			r := c.request
			r.Job, r.Undo = stated(t, c.job), map[string]string{"load": "drop"}
			r.Authority = map[string]map[string]contract.Access{"reader": {"model": contract.Read}, "writer": {"model": contract.Write}}
			require.NoError(t, with(t, c.lax).Judge(r))
			problems := above(t, with(t, c.tight).Judge(r))
			require.Len(t, problems, 1)
			assert.Equal(t, c.field, problems[0].Field)
			assert.Contains(t, problems[0].Message, `the ceiling "usual" of policy version "v7", whose rule `+c.rule+" allows")
			assert.Contains(t, problems[0].Fix, "policy.ceilings.usual."+c.rule)
		})
	}
}

func TestAGitURLCoversOnlyWhatLiesPlainlyUnderIt(t *testing.T) {
	c := with(t, "git_urls: ['https://git.test/acme/', 'http://mirror.test:8080/one.git']")
	for address, within := range map[string]bool{
		"https://git.test/acme/till.git":         true,
		"https://GIT.test:443/acme/a/b.git/":     true,
		"http://mirror.test:8080/one.git":        true,
		"http://mirror.test/one.git":             false,
		"http://mirror.test:8080/one.git.evil":   false,
		"http://git.test/acme/till.git":          false,
		"http://git.test:443/acme/till.git":      false,
		"https://git.test:8443/acme/till.git":    false,
		"https://git.test/":                      false,
		"https://git.test/acme-labs/till.git":    false,
		"https://git.test/ACME/till.git":         false,
		"https://git.test.evil.test/acme/a.git":  false,
		"https://evil.test/git.test/acme/a.git":  false,
		"https://git.test@evil.test/acme/a.git":  false,
		"https://me@git.test/acme/a.git":         false,
		"https://gіt.test/acme/a.git":            false,
		"https://git.test/acme/../lab/a.git":     false,
		"https://git.test/acme/%2e%2e/lab/a.git": false,
		"https://git.test/acme/..;/lab/a.git":    false,
		`https://git.test/acme/..\lab/a.git`:     false,
		"https://git.test/acme//a.git":           false,
		"https://git.test/acme/a?path=/lab":      false,
		"https://git.test/acme/a#":               false,
		"https://git.test/acme/a b":              false,
	} {
		err := c.Judge(ceiling.Request{Job: stated(t, ""), Fetches: address})
		assert.Equal(t, within, err == nil, "%s: %v", address, err)
	}
}

func TestANetworkRuleMustLieWithinOneOfTheCeilings(t *testing.T) {
	const api = "allow: [{host: a.test, methods: [GET, POST], paths: ['/v1/**', '/repos/*/issues']}]"
	for _, c := range []struct {
		network        string
		within, beyond []string
	}{
		{"allow: ['*.a.test']", []string{"b.a.test", "'*.a.test'", "'*.b.a.test'", "b.a.test:443"}, []string{"a.test", "ba.test", "'*.test'", "b.a.test:22"}},
		{"allow: [a.test:443]", []string{"a.test:443"}, []string{"a.test", "'*.a.test:443'", "{host: 'a.test:443', tls: passthrough}"}},
		{"allow: [a.test:80, a.test:443]", []string{"a.test"}, []string{"{host: a.test, ports: [443, 444]}"}},
		{"allow: [{host: a.test, tls: passthrough}]", []string{"a.test", "{host: a.test, tls: passthrough}"}, nil},
		{"allow: [10.1.0.0/16]", []string{"10.1.2.0/24", "10.1.255.255", "'::ffff:10.1.0.1'"}, []string{"10.2.0.0", "10.0.0.0/8", "10.1.0.1:22", "a.test"}},
		{"allow: [0.0.0.0/0]", []string{"8.8.8.8", "0.0.0.0/1"}, []string{"127.0.0.1", "10.0.0.0/8", "169.254.169.254"}},
		{"allow: [169.254.0.0/16]", []string{"169.254.169.0/24"}, []string{"169.254.169.254"}},
		{"allow_all: true", []string{"'*.test:22'", "8.8.8.0/24", "0.0.0.0/0"}, []string{"10.0.0.1", "'[::1]'", "168.63.129.16", "{host: a.test, tls: passthrough}"}},
		{api, []string{
			"{host: a.test, methods: [get], paths: ['/v1/chat/*', /v1, '/v1/{a,b}']}", "{host: a.test, methods: [POST], paths: ['/repos/acme-*/issues']}",
		}, []string{
			"a.test", "{host: a.test, methods: [GET]}", "{host: a.test, paths: [/v1/a]}", "{host: a.test, methods: [PUT], paths: [/v1/a]}",
			"{host: a.test, methods: [GET], paths: ['/v1*']}", "{host: a.test, methods: [GET], paths: [/v1/a, /v2/a]}",
			"{host: a.test, methods: [GET], paths: ['/repos/**/issues']}", "{host: a.test, methods: [GET], paths: ['/repos/{a,b/c}/issues']}",
			"{host: a.test, tls: passthrough}",
		}},
	} {
		most := with(t, "network: {"+c.network+"}")
		judge := func(rule string) error {
			return most.Judge(ceiling.Request{Job: stated(t, execution("network: {broad_cidr_access: true, allow: ["+rule+"]}"))})
		}
		for _, rule := range c.within {
			require.NoError(t, judge(rule), "%s in %s", rule, c.network)
		}
		for _, rule := range c.beyond {
			assert.Error(t, judge(rule), "%s in %s", rule, c.network)
		}
	}
}

func TestAReviewerCanGrantOnlyWhatTheCeilingHas(t *testing.T) {
	most := with(t, "network: {allow: ['*.a.test', secure.test:443, {host: read.test, methods: [GET]}], deny: [bad.a.test]}")
	_, record := most.Apply(stated(t, plane("control", "pause_before: [scope_expansion]")))
	for denial, want := range map[events.Blocked]string{
		{Allow: "b.a.test", Port: 443}:   "b.a.test",
		{Allow: "b.a.test:22", Port: 22}: "",
		{Allow: "bad.a.test"}:            "",
		{Allow: "other.test"}:            "",
		{Allow: "read.test", Port: 443}:  "",
		{Allow: "secure.test"}:           "secure.test:443",
		{Allow: "secure.test", Port: 80}: "",
		{}:                               "",
	} {
		assert.Equal(t, want, ceiling.Grantable(record, denial), "%+v", denial)
		assert.Equal(t, denial.Allow, ceiling.Grantable(nil, denial))
		assert.Empty(t, ceiling.Grantable(&events.Ceiling{}, denial))
	}
}

const bounds = `isolation: gvisor, resources: {cpu: 8, memory: 1GiB}, limits: {log_size: 1MiB, diff_size: 1GiB}, timeout: 1d, session_timeout: 10m,
  max_attempts: 2, retain_days: {min: 30, max: 90}, stores: {evidence: [vault, attic]}, network: {deny: [bad.test]}, approvals: [result], self_approval: true`

func TestTheCeilingSpeaksWhereAJobIsSilent(t *testing.T) {
	most := with(t, bounds)
	job, record := most.Apply(stated(t, ""))
	want := stated(t, `
timeout: 1d
agent_compute_contract:
  control_plane: {max_attempts: 2}
  execution_plane: {isolation: gvisor, resources: {cpu: 8, memory: 1GiB}, limits: {log_size: 1MiB}, session_timeout_seconds: 600, network: {deny: [bad.test]}}
  evidence_plane: {destination: vault, retain_days: 30, promote_if: [reviewer_approves]}`)
	assert.Equal(t, want.WithDefaults(), job)
	assert.Equal(t, &events.Ceiling{Name: "usual", Version: "v7", SelfApproval: true}, record)

	job, _ = most.Apply(stated(t, execution("isolation: microvm, resources: {cpu: 1}, limits: {diff_size: 128MiB}")))
	e := job.Contract.Execution
	assert.Equal(t, contract.MicroVM, e.Isolation)
	assert.Equal(t, contract.Resources{CPU: 1, Memory: contract.GiB}, e.Resources)
	assert.Equal(t, 128*contract.MiB, e.Limits.DiffSize)
}

func TestAnEmptyCeilingLeavesAPlainJobAsItIs(t *testing.T) {
	plain := stated(t, "")
	require.NoError(t, with(t, "").Judge(ceiling.Request{Job: plain}))
	job, _ := with(t, "").Apply(plain)
	assert.Equal(t, plain.WithDefaults(), job)
}

func TestAForcedReviewOfTheResultAlsoComesBeforeAnActionStep(t *testing.T) {
	early := stated(t, plane("control", "actions: [load], pause_before: [production_action]"))
	early.Steps = append(early.Steps, contract.Step{Action: "load"})
	job, _ := with(t, "approvals: [result]").Apply(early)
	assert.ElementsMatch(t, []contract.Pause{contract.ProductionAction, contract.PullRequestCreation}, job.Contract.Control.PauseBefore)
}

func TestWhatAJobStatedCanBeToldFromWhatWasFilledIn(t *testing.T) {
	for _, fields := range []string{"", "timeout: 1h\n" + execution("resources: {cpu: 2}, network: {deny: [own.test]}"), plane("control", "pause_before: [scope_expansion]")} {
		job, record := with(t, bounds).Apply(stated(t, fields))
		data, err := events.Encode(events.Submission{Job: job, Ceiling: record})
		require.NoError(t, err)
		stored, err := events.Decode[events.Submission](data)
		require.NoError(t, err)
		assert.Equal(t, stated(t, fields), ceiling.Original(&stored))
		assert.Equal(t, stated(t, fields), ceiling.Original(&events.Submission{Job: stated(t, fields).WithDefaults()}), "before there was a policy")
	}
}
