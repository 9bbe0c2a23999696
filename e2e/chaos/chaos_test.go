//go:build tools

// Package chaos runs real jobs across separate processes while it kills and freezes them and fills their
// disk, and then counts what went wrong.
package chaos

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/triplane-run/triplane/e2e/harness"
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
		w := harness.New(t)
		w.Data, w.Patience = string(disk), *patience
		w.Setenv("TRIPLANE_DATA_DIR", w.Data)
		seed := cmp.Or(*seed, rand.Uint64N(1e9)+1)
		t.Logf("%d jobs, seed %d", *jobCount, seed)
		began, mounts := time.Now(), w.Read("/proc/self/mountinfo")

		outside := newOutside(t, w)
		cluster := startCluster(t, w)
		outside.receiver.crashWith(cluster.killSchedulers)
		d := newDriver(t, w, cluster, outside)
		m := &mischief{t: t, cluster: cluster, disk: disk, receiver: outside.receiver, random: rand.New(rand.NewPCG(seed, 0))}
		jobs := plan(*jobCount, seed)

		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		room := make(chan struct{}, mostAtOnce)
		for i, j := range jobs {
			room <- struct{}{}
			running.Go(func() {
				defer func() { <-room }()
				d.drive(t.Context(), j)
			})
			if i == len(jobs)/2 {
				m.fillDisk()
			}
			if (i+1)%jobsPerRound == 0 {
				m.strike()
			}
		}
		running.Wait()
		m.thawing.Wait()
		t.Logf("%d faults; every job had its time after %s", m.count, time.Since(began).Round(time.Second))

		a := &audit{t: t, w: w, api: d.api, outside: outside, findings: map[flaw][]string{}}
		a.jobs(jobs)
		a.leaks(mounts)
		a.services(cluster)
		a.report()
	})
}
