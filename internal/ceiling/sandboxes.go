package ceiling

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// A ceiling's rule sandbox has the names of a job's section, and bounds each.

func lifetimesOf(j contract.Job) events.Lifetimes {
	s := j.SandboxTerms()
	return events.Lifetimes{IdleTimeout: s.IdleTimeout, MaxLifetime: s.MaxLifetime, Snapshots: s.Snapshots}
}

func withLifetimes(j contract.Job, l events.Lifetimes) contract.Job {
	if l != lifetimesOf(j) {
		s := j.SandboxTerms()
		s.IdleTimeout, s.MaxLifetime, s.Snapshots = l.IdleTimeout, l.MaxLifetime, l.Snapshots
		if j.Sandbox = &s; reflect.ValueOf(s).IsZero() {
			j.Sandbox = nil
		}
	}
	return j
}

func (j *judgement) lifetimes() {
	own, most, usual := lifetimesOf(j.Job), j.Sandbox, contract.DefaultRetention()
	atMost(j, "", "sandbox.idle_timeout", own.IdleTimeout, most.IdleTimeout, own.IdleTimeout)
	atMost(j, "", "sandbox.max_lifetime", own.MaxLifetime, most.MaxLifetime, own.MaxLifetime)
	atMost(j, "", "sandbox.snapshots.expire_after", own.Snapshots.ExpireAfter, most.Snapshots.ExpireAfter, usual.ExpireAfter)
	atMost(j, "", "sandbox.snapshots.keep_last", own.Snapshots.KeepLast, most.Snapshots.KeepLast, usual.KeepLast)
	if id := j.Job.SandboxTerms().Snapshot; id != "" && !on(j.KeepWorkspace) {
		j.refuse("sandbox.snapshot", fmt.Sprint("starting from ", id), "keep_workspace", "no job's files to outlive it", "remove it")
	}
}

// boundLifetimes gives a job the ceiling's bounds where it is silent, and has a use for them.
func (c *Ceiling) boundLifetimes(j contract.Job) contract.Job {
	l, most, usual := lifetimesOf(j), c.Sandbox, contract.DefaultRetention()
	_, open := j.OpenStep()
	if open {
		l.IdleTimeout = cmp.Or(l.IdleTimeout, most.IdleTimeout)
	}
	if open || j.SandboxKey() != "" {
		l.MaxLifetime = cmp.Or(l.MaxLifetime, most.MaxLifetime)
	}
	if j.SandboxKey() != "" {
		l.Snapshots.ExpireAfter = cmp.Or(l.Snapshots.ExpireAfter, min(most.Snapshots.ExpireAfter, usual.ExpireAfter))
		l.Snapshots.KeepLast = cmp.Or(l.Snapshots.KeepLast, min(most.Snapshots.KeepLast, usual.KeepLast))
	}
	return withLifetimes(j, l)
}

// AllowsSource reports whether a job may have a source that it did not name, but takes over from a snapshot.
func (c *Ceiling) AllowsSource(source *contract.Source, repository string) bool {
	if source == nil {
		return true
	}
	j := judgement{Ceiling: c, Request: Request{Repository: repository, Fetches: source.Git}}
	j.source()
	return len(j.problems) == 0
}
