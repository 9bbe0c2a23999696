package contract

import (
	"cmp"
	"strings"
	"time"
)

// Sandbox says where a job's filesystem comes from, and how long it lives.
type Sandbox struct {
	// Key is shared by the jobs that use one filesystem. The default is the job's namespace.
	Key string `json:"key,omitempty"`
	// OnCreate runs before setup, once in the sandbox's life. It runs again only if it did not finish.
	OnCreate *Hooks `json:"on_create,omitempty"`
	// OnResume runs when a stopped sandbox is started again. What it changes counts as a step's work.
	OnResume *Hooks `json:"on_resume,omitempty"`
	// IdleTimeout stops the sandbox of an open step, counted from its last activity.
	IdleTimeout Duration `json:"idle_timeout,omitempty"`
	// MaxLifetime bounds an open step and, across all its jobs, a persistent sandbox.
	MaxLifetime Duration `json:"max_lifetime,omitempty"`
	// Snapshot is the id of one to start from. A persistent sandbox that exists has its own files, and goes on from those.
	Snapshot string `json:"snapshot,omitempty"`
	// Snapshots says how long those of a persistent sandbox are kept.
	Snapshots Retention `json:"snapshots,omitzero"`
}

// Hooks are the commands for one moment in a sandbox's life. A Sandbox points to them, so that == works on it.
type Hooks []Step

// Steps returns the commands, of which nil has none.
func (h *Hooks) Steps() []Step {
	if h == nil {
		return nil
	}
	return *h
}

func hooksOf(steps []Step) *Hooks {
	if len(steps) == 0 {
		return nil
	}
	return new(Hooks(steps))
}

// Retention bounds the snapshots of one sandbox.
type Retention struct {
	// ExpireAfter counts from when a snapshot is made. The default is 7d, or the policy's bound.
	ExpireAfter Duration `json:"expire_after,omitempty"`
	// KeepLast is how many of the newest are kept. The default is 3, or the policy's bound.
	KeepLast int `json:"keep_last,omitempty"`
}

// DefaultRetention applies where neither a job nor the policy says less.
func DefaultRetention() Retention { return Retention{ExpireAfter: Duration(7 * day), KeepLast: 3} }

// SandboxTerms returns the job's sandbox section, which is zero if it has none.
func (j Job) SandboxTerms() Sandbox { return *cmp.Or(j.Sandbox, &Sandbox{}) }

// SandboxKey names the persistent sandbox of a resolved job. It is empty if the job keeps none.
func (j Job) SandboxKey() string {
	if j.Contract == nil || !j.Contract.Execution.Persistent {
		return ""
	}
	return cmp.Or(j.SandboxTerms().Key, j.Namespace)
}

// ReplaceLists replaces each of the job's lists of steps with what edit makes of it. No copy of the job is changed.
func (j *Job) ReplaceLists(edit func([]Step) []Step) {
	j.Setup, j.Steps, j.Checks = edit(j.Setup), edit(j.Steps), edit(j.Checks)
	if j.Sandbox != nil {
		s := *j.Sandbox
		s.OnCreate, s.OnResume = hooksOf(edit(s.OnCreate.Steps())), hooksOf(edit(s.OnResume.Steps()))
		j.Sandbox = &s
	}
}

// Commands returns the entries of every list: the sandbox's hooks, setup, steps and checks.
func (j Job) Commands() []Step {
	var all []Step
	for step := range allSteps(j) {
		all = append(all, *step.Step)
	}
	return all
}

// CheckSandboxKey says what is wrong with a key for a sandbox, if anything is. The error is Problems.
func CheckSandboxKey(key string) error {
	c := newChecker(nil)
	c.name("key", key)
	return c.problems.Err()
}

// SnapshotPrefix begins the id of a snapshot. Hex digits follow.
const SnapshotPrefix = "snap-"

// ValidSnapshotID reports whether s has the form of a snapshot's id.
func ValidSnapshotID(s string) bool {
	sum, found := strings.CutPrefix(s, SnapshotPrefix)
	return found && len(sum) == 20 && madeOf(sum, lowerHex)
}

const (
	onCreateField = "sandbox.on_create"
	onResumeField = "sandbox.on_resume"
	maxKeepLast   = 20
)

func (c *checker) sandbox(j *Job) {
	c.optionalName("namespace", j.Namespace)
	s := j.Sandbox
	if s == nil {
		return
	}
	c.optionalName("sandbox.key", s.Key)
	setting(c, "sandbox.idle_timeout", s.IdleTimeout, Duration(time.Second), maxDuration)
	setting(c, "sandbox.max_lifetime", s.MaxLifetime, Duration(time.Second), maxDuration)
	setting(c, "sandbox.snapshots.expire_after", s.Snapshots.ExpireAfter, Duration(time.Second), maxDuration)
	setting(c, "sandbox.snapshots.keep_last", s.Snapshots.KeepLast, 1, maxKeepLast)
	if c.given("sandbox.snapshot", s.Snapshot) && !ValidSnapshotID(s.Snapshot) {
		c.report("sandbox.snapshot", quote(s.Snapshot)+" is not the id of a snapshot", "take one from: triplane snapshot ls")
	}
}

// sandboxAgreement refuses what only a persistent sandbox could honour.
func (c *checker) sandboxAgreement(j Job) {
	e, s := j.Contract.Execution, j.SandboxTerms()
	if e.Runtime == FunctionRuntime && s.Snapshot != "" {
		c.report("sandbox.snapshot", "the contract's runtime is function, which has no sandbox", "remove it, or set runtime: sandbox")
	}
	if e.Persistent || !c.sound(executionField+".persistent") {
		return
	}
	refuse := func(field string, given bool) {
		if given {
			c.report(field, "the contract keeps no filesystem", "remove it, or set "+executionField+".persistent: true")
		}
	}
	refuse("sandbox", s.Key != "")
	refuse(onCreateField, len(s.OnCreate.Steps()) > 0)
	refuse("sandbox.snapshots", s.Snapshots != Retention{})
}

// sandboxCompleteness is for a job that has all that its registered contract carries.
func (c *checker) sandboxCompleteness(j Job) {
	if j.Contract.Execution.Persistent && j.SandboxKey() == "" {
		c.report("sandbox.key", "the contract keeps the filesystem, and the job gives it no name", "give sandbox.key or namespace")
	}
	if _, open := j.OpenStep(); open || j.Contract.Execution.Persistent {
		return
	}
	s := j.SandboxTerms()
	refuse := func(field string, given bool) {
		if given {
			c.report(field, "has no effect, since no step is open and the contract keeps no filesystem", "remove it")
		}
	}
	refuse(onResumeField, len(s.OnResume.Steps()) > 0)
	refuse("sandbox.idle_timeout", s.IdleTimeout != 0)
	refuse("sandbox.max_lifetime", s.MaxLifetime != 0)
}
