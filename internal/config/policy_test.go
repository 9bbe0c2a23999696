package config

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACeilingNamesOnlyWhatTheConfigHas(t *testing.T) {
	const rest = `
tenants: {shop: {}}
credentials: {model: {from_env: KEY}}
stores:
  blobs: {eu: {region: eu, dir: eu}, us: {region: us, dir: us}}
  evidence:
    vault: {copies: [{region: eu, dir: vault}]}
    both: {copies: [{region: eu, dir: one}, {region: us, dir: two}]}
`
	for rules, want := range map[string]string{
		"tenants: [shpo]":                                                              `a.tenants[0]: no tenant is named "shpo"; did you mean "shop"?`,
		"tenants: ['s*']":                                                              `no tenant is named "s*"`,
		"tenants: [shop], credentials: [model2]":                                       `did you mean "model"?`,
		"tenants: [shop], actions: [push]":                                             `no action is named "push"`,
		"tenants: [shop], repositories: [a/b]":                                         `no repository is named "a/b"`,
		"tenants: [shop], stores: {blobs: ue}":                                         `no blob store is named "ue"`,
		"tenants: [shop], stores: {inputs: [a]}":                                       "a.stores.inputs[0]",
		"tenants: [shop], stores: {regions: [eu], evidence: [vault]}":                  "the blob store default lies in no named region",
		"tenants: [shop], stores: {regions: [eu], blobs: us, evidence: [vault]}":       "the blob store us lies in us, outside stores.regions",
		"tenants: [shop], stores: {regions: [eu], blobs: eu}":                          "immutable_job_artifacts lies in no named region",
		"tenants: [shop], stores: {regions: [eu], blobs: eu, evidence: [vault, 'b*']}": "a copy of the destination both lies in us",
	} {
		_, err := load(t, rest+"policy: {version: v, ceilings: {a: {"+rules+"}}}")
		assert.ErrorContains(t, err, want, rules)
	}
}

func TestThePolicyInTheDocsLoads(t *testing.T) {
	page, err := os.ReadFile("../../docs/policy.md")
	require.NoError(t, err)
	example := regexp.MustCompile("(?s)```yaml[^\n]*\n(.*?)```").FindStringSubmatch(string(page))[1]
	c, err := load(t, strings.Replace(example, "./contracts/shop", ".", 1))
	require.NoError(t, err)
	store, err := c.BlobStore("shop", "personal")
	require.NoError(t, err)
	assert.Equal(t, "eu", store)
}
