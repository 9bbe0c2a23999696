package placement

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

var (
	shared   = able("native", contract.Namespace)
	uncapped = able("native", contract.Namespace, func(p *Profile) { p.Gaps = map[string]string{"memory": "no cgroup"} })
	virtual  = able("microvm", contract.MicroVM)
)

func needs(s events.Submission, terms contract.ExecutionPlane) Needs {
	s.Job = contract.Job{Contract: &contract.Contract{Execution: terms}}.WithDefaults()
	return NeedsOf(&s)
}

func TestARouteHasTheExecutorsThatSuitAJobOrSaysWhatIsMissing(t *testing.T) {
	type (
		where = events.Submission
		terms = contract.ExecutionPlane
	)
	f := Fleet{Down: []string{"dead", "gone"}, Executors: []Executor{
		{Name: "eu1", Region: "eu", Drivers: []Profile{uncapped}},
		{Name: "eu2", Region: "eu", Drivers: []Profile{shared}, Tags: []string{"old"}, Draining: true},
		{Name: "us1", Region: "us", Drivers: []Profile{shared, virtual}, Tags: []string{"gpu", "node"}},
		{Name: "ap1", Region: "ap", Drivers: []Profile{uncapped}},
	}}
	gpu, capped := terms{Requires: []string{"node", "gpu"}}, terms{Resources: contract.Resources{Memory: contract.GiB}}
	for _, c := range []struct {
		where where
		terms terms
		want  string
	}{
		{where{}, terms{}, "eu1/native us1/native us1/microvm ap1/native"},
		{where{Within: []string{"eu", "ap"}}, terms{}, "eu1/native ap1/native"},
		{where{Region: "eu", Failover: []string{"us"}}, terms{}, "eu1/native"},
		{where{}, gpu, "us1/native us1/microvm"},
		{where{}, terms{Isolation: contract.GVisor}, "us1/microvm"},
		{where{Region: "dead", Failover: []string{"gone", "ap", "us"}}, terms{}, "dead>ap ap1/native"},
		{where{Region: "dead", Failover: []string{"ap", "us"}}, gpu, "dead>us us1/native us1/microvm"},

		{where{Region: "silent", Failover: []string{"us"}}, terms{}, "no_executor: no executor is running in silent"},
		{where{Region: "eu", Within: []string{"us"}}, terms{}, "no_executor: no executor is running in eu"},
		{where{Within: []string{"dead", "gone"}}, terms{}, "no_executor: no executor is running in dead or gone"},
		{where{Region: "eu", Failover: []string{"us"}}, gpu, "no_matching_executor: no executor that is running in eu offers gpu and node"},
		{where{Region: "ap"}, capped, "no_matching_executor: no executor that is running in ap can enforce the contract: resources.memory: cannot be enforced here: no cgroup"},
		{where{Region: "eu"}, terms{Isolation: contract.MicroVM}, "no_matching_executor: no executor that is running in eu can enforce the contract: isolation: microvm is not available: the native driver gives namespace"},
		{where{Region: "eu", Failover: []string{"us"}}, capped, "executors_draining: every executor in eu that could run the job is draining"},
		{where{Region: "dead"}, terms{}, "region_down: the region dead is down; the contract lists no failover_regions"},
		{where{Region: "dead", Failover: []string{"gone", "silent", "us"}}, terms{}, "region_down: the region dead is down; gone is down too; no executor is running in silent"},
		{where{Region: "dead", Failover: []string{"us"}, Within: []string{"dead"}}, terms{}, "region_down: the region dead is down; no executor is running in us"},
	} {
		route := f.Route(needs(c.where, c.terms))
		var got []string
		if route.Reason != "" {
			got = append(got, string(route.Reason)+": "+route.Message)
		}
		if route.Failover != nil {
			got = append(got, route.Failover.From+">"+route.Failover.To)
		}
		for _, e := range route.Executors {
			for _, driver := range e.Drivers {
				got = append(got, e.Name+"/"+driver.Driver)
			}
		}
		assert.Equal(t, c.want, strings.Join(got, " "))
	}

	route := f.Route(needs(where{}, terms{Isolation: contract.MicroVM}))
	for claim, want := range map[[2]string]bool{{"us1", "microvm"}: true, {"us1", "native"}: false, {"eu1", "microvm"}: false} {
		_, _, admitted := route.Admits(events.Attempt{Executor: claim[0], Driver: claim[1]})
		assert.Equal(t, want, admitted, claim)
	}
}

func TestJobsShareAKeyIfTheSameExecutorsSuitThem(t *testing.T) {
	key := func(region string, memory contract.Size, tags ...string) string {
		return needs(events.Submission{Region: region}, contract.ExecutionPlane{Requires: tags, Resources: contract.Resources{Memory: memory}}).Key()
	}
	assert.Equal(t, key("eu", contract.GiB, "a", "b"), key("eu", contract.MiB, "b", "a"))
	for _, other := range []string{key("us", 0), key("eu", contract.GiB), key("eu", 0, "a")} {
		assert.NotEqual(t, key("eu", 0), other)
	}
}

func TestWritablePathsMakeNoMoreThanTwoKeys(t *testing.T) {
	key := func(paths ...string) string {
		return needs(events.Submission{}, contract.ExecutionPlane{Filesystem: contract.Filesystem{Write: paths}}).Key()
	}
	assert.Equal(t, key(), key("/workspace/a", "/tmp/b"))
	assert.Equal(t, key("/cache"), key("/workspace", "/tmpfiles/a"))
	assert.NotEqual(t, key(), key("/cache"))
}

func TestAKeyHasWhatADriverMayLackAndNothingThatVariesWithoutEnd(t *testing.T) {
	key := func(fields string, platforms ...string) string {
		s := submitted(t, inPlane(fields))
		if platforms != nil {
			s.Image.Platforms = platforms
		}
		return NeedsOf(s).Key()
	}
	assert.Equal(t, key("image: a, commands: [a], session_timeout_seconds: 5, resources: {cpu: 0.5}, network: {allow: [a.test]}", "linux/amd64", "plan9/386"),
		key("image: b, commands: [b, c], resources: {cpu: 7}, network: {allow: [b.test]}", "linux/amd64/v3"))
	keys := map[string]bool{key("image: a", "linux/arm64"): true, key("image: a", "plan9/386"): true, key("image: a", "linux/amd64", "linux/arm64"): true}
	for _, fields := range []string{"", "image: a", "commands: [a]", "isolation: gvisor", "network: {allow: [a.test]}", "authority: {model: read}"} {
		keys[key(fields)] = true
	}
	assert.Len(t, keys, 9)
}
