package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

var (
	now        = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	twoRegions = &config.Config{Pools: map[string]config.Pool{
		"eu": {Region: "eu", Tags: []string{"node"}, Rates: &events.Rates{Currency: "EUR"}}, "us": {Region: "us"},
	}}
)

func ago(seconds time.Duration) time.Time { return now.Add(-seconds * time.Second) }

func TestARegionIsDownOnlyIfAnotherWasHeardDuringItsSilence(t *testing.T) {
	home := func(silent time.Duration) Lease {
		return Lease{Pool: "eu", Region: "eu", Renewed: ago(silent), Sent: ago(silent), Steady: ago(3600)}
	}
	witness := func(steady, sent time.Duration) Lease {
		return Lease{Pool: "us", Region: "us", Renewed: now, Steady: ago(steady), Sent: ago(sent)}
	}
	ended, clustered, mismatched := home(14), home(24), home(0)
	ended.Ended, clustered.Clustered, mismatched.Pool = true, true, "unknown"
	for name, c := range map[string]struct {
		leases []Lease
		down   bool
	}{
		"it is alive":                           {[]Lease{home(1), witness(3600, 0)}, false},
		"its lease has only just lapsed":        {[]Lease{home(14), witness(3600, 0)}, false},
		"it is being restarted":                 {[]Lease{ended, witness(3600, 0)}, false},
		"it has been silent for long enough":    {[]Lease{home(15), witness(3600, 0)}, true},
		"one executor of several is left":       {[]Lease{home(50), home(2), witness(3600, 0)}, false},
		"its only executor is of no use":        {[]Lease{mismatched, witness(3600, 0)}, false},
		"its lease is one for a cluster":        {[]Lease{clustered, witness(3600, 0)}, false},
		"it was never heard":                    {[]Lease{witness(15, 0)}, true},
		"the deployment is starting":            {[]Lease{witness(14, 0)}, false},
		"nobody is heard":                       {[]Lease{home(50)}, false},
		"NATS is just back":                     {[]Lease{home(50), witness(2, 0)}, false},
		"a renewal waited out an outage":        {[]Lease{home(50), witness(3600, 49)}, false},
		"the outage outlasted the stored lease": {[]Lease{witness(3600, 120)}, false},
	} {
		down := Roll{Time: now, Leases: c.leases}.Fleet(twoRegions).Down
		assert.Equal(t, c.down, len(down) > 0 && down[0] == "eu", name)
	}
}

func TestTheRollShowsEachHostOnceAndPlacesJobsOnlyOnThoseThatFit(t *testing.T) {
	lease := func(host string, change func(*Lease)) Lease {
		l := Lease{Executor: host + "-2", Host: host, Pool: "eu", Region: "eu", Slots: 2, Room: Room{Free: 2}, Renewed: now}
		change(&l)
		return l
	}
	roll := Roll{Time: now, Drained: map[string]events.Executor{"away": {Pool: "us", Region: "us"}, "busy": {}, "idle": {}}, Leases: []Lease{
		lease("ready", func(l *Lease) { l.Executor, l.Renewed = "ready-1", ago(3) }),
		lease("ready", func(l *Lease) { l.Tags = []string{"node"} }),
		lease("busy", func(l *Lease) { l.Room.Free = 1 }),
		lease("idle", func(*Lease) {}),
		lease("leaving", func(l *Lease) { l.Leaving = true }),
		lease("lapsed", func(l *Lease) { l.Renewed = ago(7) }),
		lease("wrong-region", func(l *Lease) { l.Pool = "us" }),
		lease("wrong-tag", func(l *Lease) { l.Tags = []string{"gpu"} }),
	}}
	var listed []string
	for _, e := range roll.List(twoRegions) {
		listed = append(listed, e.Name+" "+e.Process+" "+string(e.State))
	}
	assert.Equal(t, []string{
		"busy busy-2 draining", "idle idle-2 drained", "leaving leaving-2 stopping", "ready ready-2 ready",
		"wrong-tag wrong-tag-2 mismatched", "wrong-region wrong-region-2 mismatched", "away  offline",
	}, listed)

	draining := map[string]bool{}
	for _, e := range roll.Fleet(twoRegions).Executors {
		draining[e.Name] = e.Draining
		assert.Equal(t, "EUR", e.Rates.Currency)
	}
	assert.Equal(t, map[string]bool{"ready-1": false, "ready-2": false, "busy-2": true, "idle-2": true, "leaving-2": true}, draining)
}
