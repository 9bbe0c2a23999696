package contract_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
)

func TestUnquotedTextIsKeptAsWritten(t *testing.T) {
	for _, text := range []string{"1234567", "0123456", "1234e56", "1.10", "010", "0x1F", "1_000", "2026-01-02", "no", "On", ".inf", "修复", "Zürich"} {
		job := parse(t, "source:\n  git: ../my shop\n  commit: "+text+"\ninput:\n  v: "+text+"\nsteps:\n- run: [echo, "+text+"]").Job
		assert.Equal(t, &contract.Source{Git: "../my shop", Commit: text}, job.Source)
		assert.Equal(t, text, job.Input["v"])
		assert.Equal(t, []string{"echo", text}, job.Steps[0].Run.Args)
	}
}

func TestANumberInACommentIsNoPartOfACommandOrAHost(t *testing.T) {
	job := parse(t, "agent_compute_contract: {execution_plane: {network: {initial: allow_all}}}\nsteps:\n- run: make all #1\n  network:\n  - a.test #2").Job
	assert.Equal(t, "make all", job.Steps[0].Run.Shell)
	assert.Equal(t, []contract.NetworkRule{{Host: "a.test"}}, job.Steps[0].Network.Allow)
}

func TestAJobThatWouldBeMisreadIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"checks:\n- run: [ -f out ]":             `:3: checks[0].run: is a list that starts with "-f out"`,
		"scope:\n  exclude:\n  - '*.pem, *.key'": `:4: scope.exclude[0]: "*.pem, *.key" is one glob`,
		"scope: {exclude: [“*.pem”]}":            ":2: scope.exclude[0]: starts with the curly quote",
		"env: {“A”: b}":                          ":2: env.“A”: starts with the curly quote",
		"agent_compute_contract:\n  execution_plane: {network: {deny: [{host: a.test, paths: [/admin\u00a0]}]}}": "deny[0].paths[0]: ends with the no-break space",
		"checks:\n- run: x\n  network:\n  - set: npm":                                                            "write a host set with no space",
	} {
		_, err := contract.Parse("job.yaml", []byte("steps: [{run: x}]\n"+text))
		assert.ErrorContains(t, err, want, text)
	}
}

func TestAJobThatMayBeMeantIsReadWithAWarning(t *testing.T) {
	for text, want := range map[string]string{
		"name: build #1":                 `job.yaml:2: name: YAML takes "#1" for a comment; put the whole value in quotes`,
		"checks:\n- run: grep “a b” out": ":3: checks[0].run: the command holds the curly quote",
		"source: {dir: ~/shop}":          "job.yaml:2: source.dir: only a shell takes ~ for the home folder",
		"artifacts: ['*.xml, *.txt']":    `:2: artifacts[0]: "*.xml, *.txt" is one glob`,
		`agent_compute_contract: {input: {a: {pattern: "y|\bx", default: y}}}`: ":2: agent_compute_contract.input.a.pattern: holds a backspace",
	} {
		doc := parse(t, "steps: [{run: x}]\n"+text)
		require.Len(t, doc.Warnings(), 1, text)
		require.ErrorContains(t, doc.Warnings(), want)
		_, err := contract.Resolve(doc.Job, nil)
		assert.NoError(t, err, text)
	}
}
