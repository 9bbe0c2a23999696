package config

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
)

func TestAFaultInAVercelPoolIsNamed(t *testing.T) {
	at := func(settings string) string { return "driver: vercel, region: iad1, vercel: {" + settings + "}" }
	for pool, field := range map[string]string{
		"driver: vercel, region: eu-west":                          "region",
		"driver: vercel":                                           "region",
		"region: eu, vercel: {team: t}":                            "vercel",
		at("credential: none"):                                     "vercel.credential",
		at("credential: grantable"):                                "vercel.credential",
		at("base_url: 'http://vercel.test'"):                       "vercel.base_url",
		at("base_url: 'https://u:p@vercel.test'"):                  "vercel.base_url",
		at("image: a, runtime: node24"):                            "vercel",
		at("plan: free"):                                           "vercel.plan",
		at("vcpus: 3"):                                             "vercel.vcpus",
		at("vcpus: 8"):                                             "vercel.vcpus",
		at("failover_regions: [fra1]"):                             "vercel.failover_regions",
		at("plan: pro, failover_regions: [fra1, iad1]"):            "vercel.failover_regions[1]",
		at("plan: pro, failover_regions: [mars]"):                  "vercel.failover_regions[0]",
		at("drives: [{name: 'a b', path: /a}]"):                    "vercel.drives[0].name",
		at("drives: [{name: a, path: /workspace/a}]"):              "vercel.drives[0].path",
		at("drives: [{name: a, path: /a/b}, {name: b, path: /a}]"): "vercel.drives[1].path",
	} {
		_, err := load(t, "credentials: {grantable: {from_env: K, host: a.test, authority: {model: read}}}\npools: {a: {"+pool+"}}")
		problems, _ := errors.AsType[contract.Problems](err)
		require.Len(t, problems, 1, "%s: %v", pool, err)
		assert.Equal(t, "pools.a."+field, problems[0].Field, pool)
	}
}
