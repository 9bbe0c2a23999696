package placement

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// able is a driver that can do all that there is to do, but for what the changes take away.
func able(name string, class contract.Isolation, changes ...func(*Profile)) Profile {
	p := Profile{Driver: name, Isolation: class, OS: "linux", Arch: "amd64", ImagePaths: []string{"/usr"}}
	p.Features = []events.Feature{events.FeatureWritableImage}
	for feature := range uses {
		p.Features = append(p.Features, feature)
	}
	p.NetworkModes = []events.NetworkMode{events.NetworkNone, events.NetworkAllowList, events.NetworkOpen}
	for _, change := range changes {
		change(&p)
	}
	return p
}

func without(feature events.Feature) func(*Profile) {
	return func(p *Profile) {
		p.Features = only(p.Features, func(f events.Feature) bool { return f != feature })
		p.Missing = map[events.Feature]string{feature: "why"}
	}
}

func withoutMode(mode events.NetworkMode) func(*Profile) {
	return func(p *Profile) {
		p.NetworkModes = only(p.NetworkModes, func(m events.NetworkMode) bool { return m != mode })
	}
}

// submitted is a job of one step. It is granted a credential if it has any authority, and its image is for amd64.
func submitted(t *testing.T, terms string, more ...string) *events.Submission {
	t.Helper()
	doc, err := contract.Parse("job.yaml", []byte("steps: [{run: 'true'}]\nagent_compute_contract: {"+terms+"}\n"+strings.Join(more, "\n")))
	require.NoError(t, err)
	s := &events.Submission{Job: doc.Job.WithDefaults()}
	if len(s.Job.Contract.Execution.Authority) > 0 {
		s.Grants = []string{"key"}
	}
	if s.Job.Contract.Execution.Image != "" {
		s.Image = &events.Image{Platforms: []string{"linux/amd64/v2", "windows/arm64"}}
	}
	return s
}

func inPlane(fields string) string { return "execution_plane: {" + fields + "}" }

func said(problems contract.Problems) string { return strings.ReplaceAll(problems.Error(), plane, "") }

func TestEachPartOfAProfileRefusesTheJobsThatNeedItAndNoOthers(t *testing.T) {
	largest := func(p *Profile) {
		p.Largest = contract.Resources{CPU: 0.5, Memory: contract.GiB, Disk: contract.GiB, Processes: 100}
	}
	machines := func(p *Profile) { p.Machines = Machines{MemoryPerCPU: 2 * contract.GiB, UsualCPUs: 2} }
	noRule := func(kind events.RuleKind) func(*Profile) {
		return func(p *Profile) { p.MissingRules = map[events.RuleKind]string{kind: "why"} }
	}
	network := func(fields string) string { return inPlane("network: {" + fields + "}") }
	for _, c := range []struct {
		lack            func(*Profile)
		refused, passed string
		want            string
	}{
		{func(p *Profile) { p.Isolation = contract.Namespace }, inPlane("isolation: gvisor"), "", "isolation: gvisor is not available: the d driver gives namespace"},
		{without(events.FeatureHostImage), "", inPlane("image: debian"), "image: the d driver cannot run the host image: why"},
		{without(events.FeatureOCIImages), inPlane("image: debian"), "", "image: the d driver cannot run OCI images: why"},
		{func(p *Profile) { p.Arch = "arm64" }, inPlane("image: debian"), "", "image: the image is for linux/amd64/v2, windows/arm64, and the d driver runs linux/arm64; use an image that is built for linux/arm64"},
		{without(events.FeatureWritableImage), inPlane("image: debian, filesystem: {write: [/]}"), inPlane("image: debian, filesystem: {write: [/usr]}"), "filesystem.write[0]: the d driver cannot make an image writable: why"},
		{func(p *Profile) { p.ImagePaths = []string{"/opt"} }, inPlane("filesystem: {write: [/tmp, /opt/a]}"), inPlane("filesystem: {write: [/options]}"), "filesystem.write[1]: /opt/a cannot be written"},
		{without(events.FeatureCommands), inPlane("commands: [git]"), "", "commands: the d driver cannot hold a job to a list of commands: why"},
		{without(events.FeatureSnapshots), "cleanup: {delete_ephemeral_workspace: false}", "", "steps: the d driver cannot keep a sandbox's files"},
		{without(events.FeatureDenialReports), "evidence_plane: {required: [denied_network_attempts]}", "evidence_plane: {required: [git_diff]}", "evidence_plane.required: the d driver cannot report"},
		{without(events.FeatureDrives), inPlane("drives: [{name: a, path: /a}]"), "", "drives: the d driver cannot mount drives"},
		{without(events.FeatureBrokering), inPlane("authority: {model: write}"), "", "authority: the d driver cannot add credentials"},
		{withoutMode(events.NetworkNone), "", inPlane("network: {initial: allow_all}"), "network: the d driver has no network mode deny_all"},
		{withoutMode(events.NetworkOpen), inPlane("network: {initial: allow_all}"), inPlane("network: {allow: [a.test]}"), "no network mode allow_all"},
		{withoutMode(events.NetworkAllowList), inPlane("network: {allow: [a.test]}"), "", "no network mode allow_list"},
		{withoutMode(events.NetworkAllowList), inPlane("network: {initial: allow_all, deny: [a.test]}"), inPlane("network: {initial: allow_all}"), "no network mode allow_list"},
		{withoutMode(events.NetworkAllowList), "control_plane: {pause_before: [scope_expansion]}", "", "no network mode allow_list"},
		{func(p *Profile) { p.Gaps = map[string]string{"memory": "why"} }, inPlane("resources: {memory: 1GiB}"), inPlane("resources: {cpu: 1}"), "resources.memory: cannot be enforced here: why"},
		{largest, inPlane("resources: {cpu: 0.75}"), inPlane("resources: {cpu: 0.5}"), "resources.cpu: is 0.75, and the d driver gives a sandbox at most 0.5; ask for at most 0.5"},
		{largest, inPlane("resources: {memory: 2GiB}"), inPlane("resources: {memory: 1GiB}"), "resources.memory: is 2GiB, and the d driver gives a sandbox at most 1GiB"},
		{largest, inPlane("resources: {disk: 2GiB}"), inPlane("resources: {disk: 1GiB}"), "resources.disk: is 2GiB"},
		{largest, inPlane("resources: {processes: 101}"), inPlane("resources: {processes: 100}"), "resources.processes: is 101"},
		{func(p *Profile) { p.LongestRun = contract.Duration(time.Minute) }, inPlane("session_timeout_seconds: 3601"), "", "is 3601"},
		{machines, inPlane("resources: {cpu: 3}"), inPlane("resources: {cpu: 4}"), "resources: the d driver gives whole machines, of 1 or an even number of CPUs with 2GiB each; ask for cpu: 4 and memory: 8GiB"},
		{machines, inPlane("resources: {memory: 1GiB}"), inPlane("resources: {memory: 2GiB}"), "ask for cpu: 1 and memory: 2GiB"},
		{machines, inPlane("resources: {cpu: 1, memory: 4GiB}"), inPlane("resources: {cpu: 2, memory: 4GiB}"), "ask for cpu: 2 and memory: 4GiB"},
		{noRule(events.RulePorts), network("allow: ['a.test:22']"), network("allow: ['a.test:443', 192.0.2.1]"), "network.allow: the d driver cannot hold a rule to its ports: why"},
		{noRule(events.RuleRangeRequests), network("allow: [{host: 192.0.2.1, paths: [/a]}]"), network("allow: [{host: a.test, paths: [/a]}]"), "cannot hold a range to methods or paths"},
		{noRule(events.RuleCarveOut), network("initial: allow_all, deny: [a.test]"), network("initial: allow_all, deny: [192.0.2.1]"), "network.deny: the d driver cannot deny a part"},
		{noRule(events.RuleCarveOut), network("allow: ['*.test'], deny: [a.test]"), network("allow: [a.test, b.test], deny: [a.test]"), "cannot deny a part"},
		{noRule(events.RulePatterns), network("allow: [{host: a.test, paths: ['/a?']}]"), network("allow: [{host: a.test, paths: ['/a/**/*.b']}]"), "cannot match the paths"},
		{func(p *Profile) { p.LongestRun = contract.Duration(time.Minute) }, inPlane("session_timeout_seconds: 61"), inPlane("session_timeout_seconds: 60"), "session_timeout_seconds: is 61, and a sandbox of the d driver lives at most 1m; ask for at most 60"},
	} {
		lacking, refused, passed := able("d", contract.MicroVM, c.lack), TermsOf(submitted(t, c.refused)), TermsOf(submitted(t, c.passed))
		assert.Empty(t, able("d", contract.MicroVM).Unenforceable(refused, "eu"), c.refused)
		assert.Contains(t, said(lacking.Unenforceable(refused, "eu")), c.want)
		assert.Empty(t, lacking.Unenforceable(passed, "eu"), c.passed)
		assert.Empty(t, lacking.Unenforceable(passed.shared(), "eu"), "a driver that suits a job suits its lane: %s", c.passed)
	}

	plain, whole := TermsOf(submitted(t, "")), able("d", contract.MicroVM)
	assert.NotEmpty(t, Profile{Isolation: contract.MicroVM}.Unenforceable(plain, "eu"), "what a profile does not state, it cannot do")
	assert.Contains(t, said(whole.Unenforceable(TermsOf(submitted(t, inPlane("filesystem: {write: [/]}"))), "eu")), "the host image is read-only")
	checked := TermsOf(submitted(t, "", "checks: [{run: 'true'}]"))
	assert.NotEmpty(t, able("d", contract.MicroVM, without(events.FeatureSnapshots)).Unenforceable(checked, "eu"))

	whole.Regions = []string{"us", "ap"}
	assert.Empty(t, whole.Unenforceable(plain, "ap"))
	assert.Contains(t, said(whole.Unenforceable(plain, "eu")), "region: the d driver makes sandboxes in us, ap, and its pool is in eu")
}

func TestARefusalIsThatOfTheClosestDriver(t *testing.T) {
	native, gvisor := able("native", contract.Namespace), able("gvisor", contract.GVisor, without(events.FeatureCommands))
	noRunsc := events.AbsentDriver{Name: "gvisor", Isolation: contract.GVisor, Reason: "install runsc"}
	noKernel := events.AbsentDriver{Name: "microvm", Isolation: contract.MicroVM, Reason: "prepare a kernel"}
	bare := Executor{Drivers: []Profile{native}, Absent: []events.AbsentDriver{noKernel, noRunsc}}
	better := Executor{Drivers: []Profile{native, gvisor}, Absent: []events.AbsentDriver{noKernel}}
	refusal := func(fields string, executors ...Executor) string {
		return said(Refusal(TermsOf(submitted(t, inPlane(fields))), executors...))
	}
	assert.Empty(t, refusal("isolation: gvisor", bare, better))
	assert.Empty(t, refusal("commands: [git]", better))
	assert.Equal(t, "isolation: gvisor is not available: the native driver gives namespace; the executor started without the gvisor driver: install runsc",
		refusal("isolation: gvisor", bare))
	assert.Equal(t, "isolation: microvm is not available: the gvisor driver gives gvisor; the executor started without the microvm driver: prepare a kernel",
		refusal("isolation: microvm", bare, better))
	assert.Equal(t, "commands: the gvisor driver cannot hold a job to a list of commands: why", refusal("isolation: gvisor, commands: [git]", bare, better))
	assert.NotContains(t, refusal("commands: [git], filesystem: {write: [/usr]}", better), "commands", "native has less amiss")
	assert.Contains(t, refusal("isolation: gvisor", Executor{}), "no driver is available")
}

func TestDefaultsFitTheDriverAndThoseThatCannotHoldAreStated(t *testing.T) {
	undelegated := Profile{Gaps: map[string]string{"cpu": "no cgroup", "memory": "no cgroup"}}
	resources, gaps := undelegated.Envelope(contract.Resources{Disk: contract.GiB})
	assert.Equal(t, contract.Resources{Disk: contract.GiB, Processes: 4096}, resources)
	assert.Equal(t, []string{"no limit on cpu, memory: no cgroup"}, gaps)

	small := Profile{Capabilities: events.Capabilities{Largest: contract.Resources{CPU: 2, Memory: 64 * contract.GiB}}}
	resources, _ = small.Envelope(contract.Resources{})
	assert.Equal(t, contract.Resources{CPU: 2, Memory: 8 * contract.GiB, Disk: 8 * contract.GiB, Processes: 4096}, resources)
}

func TestAJobGetsTheMachineThatItsOneLimitImplies(t *testing.T) {
	p := Profile{Machines: Machines{MemoryPerCPU: 2 * contract.GiB, UsualCPUs: 4}}
	for asked, cpu := range map[contract.Resources]float64{{}: 4, {CPU: 1}: 1, {Memory: 12 * contract.GiB}: 6} {
		got, _ := p.Envelope(asked)
		assert.InDelta(t, cpu, got.CPU, 0)
		assert.Equal(t, contract.Size(cpu)*2*contract.GiB, got.Memory)
	}
}
