package contract_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/pkg/contract"
)

func TestWhereAStepMayBeOpen(t *testing.T) {
	for text, problem := range map[string]string{
		"steps: [{open: true, env: {A: b}, cwd: src, network: deny_all}]": "",
		"steps: [{open: true, run: make}]":                                "has more than one of",
		"steps: [{open: false}]":                                          "has nothing to do",
		"steps: [{open: true}, {open: true}]":                             "steps[1].open: an earlier step is open too",
		"steps: [{open: true, timeout: 1m}]":                              "steps[0].timeout: has no effect",
		"steps: [{open: true, retries: 1}]":                               "steps[0].retries: has no effect",
		"{steps: [{run: make}], setup: [{open: true}]}":                   "setup cannot be open",
		"{steps: [{run: make}], checks: [{open: true}]}":                  "checks cannot be open",
		"{steps: [{open: true}], sandbox: {on_resume: [{open: true}]}}":   "on_resume cannot be open",
	} {
		if _, err := contract.Parse("job.yaml", []byte(text)); problem == "" {
			assert.NoError(t, err, text)
		} else {
			assert.ErrorContains(t, err, problem, text)
		}
	}
}

func TestASandboxCanBeCompared(t *testing.T) {
	seen := map[contract.Sandbox]bool{{Key: "shop"}: true}
	assert.True(t, seen[contract.Job{Sandbox: &contract.Sandbox{Key: "shop"}}.SandboxTerms()])
}
