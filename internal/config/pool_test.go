package config

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestPoolsAreRead(t *testing.T) {
	c, err := load(t, `
pools:
  gpu: {region: us, tags: [gpu, "toolchain:node"], driver: native, down_after: 30s, rates: {currency: EUR, cpu_hour: 0.04}}
  big: {region: eu}
  small: {region: eu}
dependencies: {mirror: eu}
`)
	require.NoError(t, err)
	assert.Equal(t, []string{"eu", "us"}, c.Regions())
	assert.Equal(t, &events.Rates{Currency: "EUR", CPUHour: 0.04}, c.Pools["gpu"].Rates)
	assert.Equal(t, 30*time.Second, c.Pools["gpu"].Silence())
	assert.Equal(t, 15*time.Second, c.Pools["big"].Silence())
	assert.Equal(t, []string{LocalRegion}, new(Config).Regions())
}

func TestAFaultInAPoolIsNamed(t *testing.T) {
	for text, field := range map[string]string{
		"pools: {a: {}}":                                                                            "pools.a.region",
		"pools: {a: {region: near_x}}":                                                              "pools.a.region",
		"pools: {a: {region: 'eu west'}}":                                                           "pools.a.region",
		"pools: {-a: {region: eu}}":                                                                 "pools.-a",
		"pools: {a: {region: eu, tags: [ok, 'not ok']}}":                                            "pools.a.tags[1]",
		"pools: {a: {region: eu, driver: docker}}":                                                  "pools.a.driver",
		"pools: {a: {region: eu, down_after: 1s}}":                                                  "pools.a.down_after",
		"pools: {a: {region: eu, down_after: 46s}}":                                                 "pools.a.down_after",
		"pools: {a: {region: eu, rates: {cpu_hour: 1}}}":                                            "pools.a.rates.currency",
		"pools: {a: {region: eu, rates: {currency: X, gib_hour: -1}}}":                              "pools.a.rates.gib_hour",
		"pools: {a: {region: eu, rates: {currency: X, cpu_hour: NaN}}}":                             "pools.a.rates.cpu_hour",
		"dependencies: {mirror: 'e u'}":                                                             "dependencies.mirror",
		"pools: {a: {region: us}}\ndependencies: {mirror: eu}":                                      "dependencies.mirror",
		"tenants: {acme: {limits: {running_jobs: 10001}}}":                                          "tenants.acme.limits.running_jobs",
		"pools: {a: {region: eu, rates: {currency: EUR}}, b: {region: eu, rates: {currency: USD}}}": "pools.b.rates.currency",
	} {
		_, err := load(t, text)
		problems, _ := errors.AsType[contract.Problems](err)
		require.Len(t, problems, 1, "%s: %v", text, err)
		assert.Equal(t, field, problems[0].Field, text)
	}
}

func TestAnExecutorNamesItsPoolUnlessThatIsPlain(t *testing.T) {
	for _, c := range []struct {
		pools       []string
		asked, want string
		refusal     string
	}{
		{want: DefaultPool},
		{pools: []string{"a"}, want: "a"},
		{pools: []string{"a", DefaultPool}, want: DefaultPool},
		{pools: []string{"a", "b"}, asked: "b", want: "b"},
		{pools: []string{"a", "b"}, refusal: "several pools (a, b)"},
		{pools: []string{"large"}, asked: "lagre", refusal: `did you mean "large"?`},
	} {
		config := &Config{Pools: map[string]Pool{}}
		for _, name := range c.pools {
			config.Pools[name] = Pool{}
		}
		name, err := config.PoolName(c.asked)
		assert.Equal(t, c.want, name)
		if c.refusal != "" {
			assert.ErrorContains(t, err, c.refusal)
		}
	}
}
