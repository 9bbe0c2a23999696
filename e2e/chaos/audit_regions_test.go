//go:build tools

package chaos

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// regions follows jobs, which exported and verified every bundle while the lost region's copy was out of reach.
func (a *audit) regions(g *geography, jobs []*job) {
	// This is where each executor really ran, whatever it announced.
	homes := map[string]string{}
	for _, r := range g.regions {
		hosts, _ := filepath.Glob(filepath.Join(r.Data, "executors", "*", "host")) // it is well formed
		for _, host := range hosts {
			homes[r.Read(host)] = r.name
		}
	}
	failovers, afterLoss := 0, 0
	for _, j := range jobs {
		for _, e := range a.attempts(j, homes) {
			if e.Attempt.FailoverFrom != "" {
				failovers++
			}
			if e.Attempt.FailoverFrom == doomed && e.Time.After(g.lostAt) {
				afterLoss++
			}
		}
	}
	survived, progress := a.copies(g, jobs), a.progress(g)
	a.stranded(g)
	a.leftovers(g, jobs)

	a.t.Logf("%d partitions and the loss held up %d KiB; meanwhile the other regions logged %d entries", len(g.partitions), g.held.Load()>>10, progress)
	a.t.Logf("%d attempts failed over, %d of them from the lost region; %d bundles that it held outlived it", failovers, afterLoss, survived)
	assert.Positive(a.t, g.heldByPartitions, "nothing met a partition, so the run shows nothing")
	assert.Positive(a.t, progress, "no job moved during a partition")
	assert.Positive(a.t, afterLoss, "no job left the lost region, so the run shows nothing")
	assert.Positive(a.t, survived, "the lost region held no evidence, so the run shows nothing")
}

// attempts returns the entries that gave a job to an executor, each of which must be in a listed region. One that
// is not the job's own must have been logged as a failover beforehand, and be one in the evidence.
func (a *audit) attempts(j *job, homes map[string]string) (entries []events.Entry) {
	var logged *events.Failover
	for _, e := range a.logs[j] {
		if e.Type == "failed_over" {
			logged = e.Position.Failover
		}
		if e.Attempt == nil {
			continue
		}
		region, from := homes[e.Attempt.Host], ""
		if len(j.regions) > 0 && region != j.regions[0] {
			from = j.regions[0]
		}
		sealed := a.runs[j].Attempts
		switch i := len(entries); {
		case region != e.Attempt.Region || len(j.regions) > 0 && !slices.Contains(j.regions, region):
			a.find(misplaced, "%s, for %v, ran in %s as if in %s", j, j.regions, region, e.Attempt.Region)
		case e.Attempt.FailoverFrom != from || from != "" && (logged == nil || *logged != events.Failover{From: from, To: region}):
			a.find(misplaced, "%s, for %v, ran in %s at entry %d, and its log says %q after %+v", j, j.regions, region, e.Revision, e.Attempt.FailoverFrom, logged)
		case i >= len(sealed) || sealed[i].Region != region || sealed[i].FailoverFrom != from:
			a.find(misplaced, "%s ran in %s at entry %d, and its evidence has %+v", j, region, e.Revision, sealed)
		}
		entries = append(entries, e)
	}
	return entries
}

// copies looks in the buckets. It returns how many bundles had ended in the lost one.
func (a *audit) copies(g *geography, jobs []*job) (survived int) {
	keys := map[string]string{}
	for _, r := range g.regions {
		keys[r.name] = strings.Join(g.s3.Keys(a.t, r.evidence), "\n")
	}
	holds := func(region, id string) bool { return strings.Contains(keys[region], "default/"+id+"/receipt") }
	for _, j := range jobs {
		before := slices.IndexFunc(g.sealed, func(s events.Status) bool { return s.ID == j.id })
		holders := slices.DeleteFunc([]string{north, south, doomed}, func(region string) bool { return !holds(region, j.id) })
		switch {
		case j.flaw != "":
		case len(holders) < 2:
			a.find(unverifiable, "%s ended with its receipt in only one region", j)
		case before >= 0 && g.sealed[before].ReceiptDigest != j.status.ReceiptDigest:
			a.find(lost, "%s had another receipt before the loss", j)
		case before >= 0 && holds(doomed, j.id):
			survived++
		}
	}
	return survived
}

// progress counts what was logged while a region was cut off.
func (a *audit) progress(g *geography) (entries int) {
	for _, log := range a.logs {
		for _, e := range log {
			if slices.ContainsFunc(g.partitions, func(p partition) bool { return p.from.Before(g.lostAt) && e.Time.After(p.from) && e.Time.Before(p.to) }) {
				entries++
			}
		}
	}
	return entries
}

// stranded expects a job that lists no other region to wait for its own, and to say so.
func (a *audit) stranded(g *geography) {
	await(a.t, a.api, g.stranded, func(s events.Status) bool { return s.State == events.Queued && s.Reason == events.ReasonRegionDown })
	_, err := a.api.Cancel(a.t.Context(), g.stranded, events.Cancel{})
	require.NoError(a.t, err)
	await(a.t, a.api, g.stranded, harness.Final)
	log, err := a.api.History(a.t.Context(), g.stranded)
	require.NoError(a.t, err)
	for _, e := range log {
		if e.Attempt != nil && e.Attempt.Region != doomed {
			a.find(misplaced, "%s left the lost region for %s", g.stranded, e.Attempt.Region)
		}
	}
}

// leftovers finds what the machines' own data directories cannot show. The lost one shares this kernel, so it
// first gets an executor again, which must sweep what was there.
func (a *audit) leftovers(g *geography, jobs []*job) {
	r := g.named(doomed)
	assert.NotEmpty(a.t, r.Leaks(), "the region was lost with a sandbox open")
	r.cuts.Store(0)
	r.Serve("executor", "--pool", r.name)
	r.Eventually("the lost machine is swept", func() bool { return len(r.Leaks()) == 0 })

	for _, key := range g.s3.Keys(a.t, g.blobs) {
		if strings.HasPrefix(key, "default/jobs/") || strings.HasPrefix(key, "default/checkpoints/") {
			a.find(leaked, "object %s", key)
		}
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error { // others' cgroups come and go
		if name, ok := strings.CutPrefix(filepath.Base(path), "triplane-"); ok {
			id, _, _ := strings.Cut(name, "-")
			if id == g.stranded || slices.ContainsFunc(jobs, func(j *job) bool { return j.id == id }) {
				a.find(leaked, "cgroup %s", path)
			}
		}
		return nil
	})
}

func await(t *testing.T, api *client.Client, id string, condition func(events.Status) bool) {
	ctx, cancel := context.WithTimeout(t.Context(), *patience)
	defer cancel()
	var last events.Status
	for status, err := range api.Watch(ctx, id) {
		require.NoError(t, err, "the job's last status: %+v", last)
		if last = status; condition(status) {
			break
		}
	}
	require.True(t, condition(last), "the job ended first: %+v", last)
}
