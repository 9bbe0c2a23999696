//go:build tools

// Package chaos runs real jobs across separate processes while it kills and freezes them and fills their
// disk, on one machine or in three regions that are cut off and lost. Then it counts what went wrong.
package chaos

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/natsd/disktest"
)

var (
	jobCount = flag.Int("jobs", 108, "how many jobs to run; with fewer than the default, some faults are left out")
	seed     = flag.Uint64("seed", 0, "chooses the jobs and the faults, though not how they meet; 0 picks one")
	patience = flag.Duration("patience", 5*time.Minute, "how long a job may stand still before it counts as stuck")
	logDir   = flag.String("logs", "", "keep the services' logs in this `folder`")
)

const (
	// A round is so many new jobs and one fault.
	jobsPerRound = 6
	// mostAtOnce holds back the next round, so that a slow machine gets its faults more slowly too.
	mostAtOnce = 60
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestToolChaos(t *testing.T) {
	disktest.Run(t, 64<<20+*jobCount<<18, func(disk disktest.Disk) {
		w := newMachine(t)
		onDisk(w, disk)
		seed, mounts := chooseSeed(t), w.Read("/proc/self/mountinfo")

		outside := newOutside(t, w)
		w.Configure(outside.config)
		cluster := newCluster(t)
		for _, service := range append([]string{"scheduler", "executor"}, harness.Services...) {
			cluster.start(w, service)
		}
		d := newDriver(t, w.Client(), cluster, outside)
		m := newMischief(t, cluster, outside, seed, fleet.LeaseTime)
		jobs := plan(*jobCount, seed)
		play(t, d, m, jobs, map[int]func(){len(jobs) / 2: func() { m.fillDisk(disk, w) }})

		a := newAudit(t, w, d.api, outside)
		a.jobs(jobs, 0)
		a.leaks(mounts, w)
		a.services(cluster)
		a.report()
	})
}

// TestChaosInRegions is no TestTool, since every election and every lease that it waits for takes half a minute.
func TestChaosInRegions(t *testing.T) {
	disktest.Run(t, 256<<20+*jobCount<<18, func(disk disktest.Disk) {
		w := newMachine(t)
		seed, mounts := chooseSeed(t), w.Read("/proc/self/mountinfo")

		outside := newOutside(t, w)
		cluster := newCluster(t)
		g := newGeography(t, w, cluster, outside, disk)
		defer func() {
			if t.Failed() {
				g.showQueues()
			}
		}()
		d := newDriver(t, g.client(), cluster, outside)
		m := newMischief(t, cluster, outside, seed, fleet.ClusterLeaseTime)
		m.more = []func(){func() { g.partition(m, g.regions[m.random.IntN(len(g.regions))]) }}
		jobs := place(plan(*jobCount, seed))
		// After the loss there is a quorum only if the nodes that were cut off, or had a full disk, have recovered.
		play(t, d, m, jobs, map[int]func(){
			len(jobs) / 5:     func() { m.thawing.Wait(); g.partition(m, g.named(north)) },
			len(jobs) * 2 / 5: func() { m.fillDisk(disk, g.named(south).World) },
			len(jobs) * 3 / 5: func() { g.lose(m, d.api) },
		})

		a := newAudit(t, w, d.api, outside)
		a.jobs(jobs, 1)
		a.regions(g, jobs)
		a.leaks(mounts, g.machines()...)
		a.services(cluster)
		a.report()
	})
}

func newMachine(t *testing.T) *harness.World {
	w := harness.New(t)
	w.Patience = *patience
	return w
}

func onDisk(w *harness.World, disk disktest.Disk) {
	w.Data = string(disk)
	w.Setenv("TRIPLANE_DATA_DIR", w.Data)
}

func chooseSeed(t *testing.T) uint64 {
	seed := cmp.Or(*seed, rand.Uint64N(1e9)+1)
	t.Logf("%d jobs, seed %d", *jobCount, seed)
	return seed
}

// play drives the jobs, with a fault after each round. Some jobs, by their index, are followed by a calamity.
func play(t *testing.T, d *driver, m *mischief, jobs []*job, calamities map[int]func()) {
	began := time.Now()
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	room := make(chan struct{}, mostAtOnce)
	for i, j := range jobs {
		room <- struct{}{}
		running.Go(func() {
			defer func() { <-room }()
			d.drive(t.Context(), j)
		})
		if calamity := calamities[i]; calamity != nil {
			calamity()
			m.count++
		}
		if (i+1)%jobsPerRound == 0 {
			m.strike()
		}
	}
	running.Wait()
	m.thawing.Wait()
	t.Logf("%d faults; every job had its time after %s", m.count, time.Since(began).Round(time.Second))
}
