// Package backup copies a running deployment into a folder, and restores it from there.
//
// The copies are not of one instant, and need not be. The job log is the truth, so whatever leads to it or
// follows from it is copied before it, and can only be behind: a restore wakes the jobs, and the scheduler
// sends again what they are owed. The files that the log names are copied after it. Only cleanup deletes
// such files or purges logs, and it is paused meanwhile.
package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// Summary describes a backup that was made or restored.
type Summary struct {
	Time    time.Time `json:"time"`
	Streams int       `json:"streams"`
	// Files counts those of the data directory.
	Files int `json:"files"`
}

func summarize(m manifest, f *folder) Summary {
	return Summary{Time: m.Time, Streams: len(m.Streams), Files: len(f.under(dataDir))}
}

var cleaning = bus.WorkQueue(events.PhaseClean)

// Make writes a backup into a new or empty folder. If it fails, it leaves the folder empty.
func Make(ctx context.Context, b *bus.Bus, data datadir.Dir, dir string) (_ Summary, err error) {
	f, err := create(dir)
	if err != nil {
		return Summary{}, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, f.clear())
		}
	}()
	// Most files never change, and are copied before anything has to wait.
	if err := f.mirror(ctx, data); err != nil {
		return Summary{}, err
	}
	var m manifest
	err = withoutCleanup(ctx, b, func(ctx context.Context) error {
		// A batch that was being archived as the pause began is finished all the same.
		return withArchiveAtRest(ctx, b, func() (err error) {
			if m, err = copyStreams(ctx, b, f); err != nil {
				return err
			}
			return f.mirror(ctx, data)
		})
	})
	if err != nil {
		return Summary{}, err
	}
	if err := f.write(manifestFile, func(w io.Writer) error { return json.NewEncoder(w).Encode(m) }); err != nil {
		return Summary{}, err
	}
	return summarize(m, f), f.seal()
}

// withoutCleanup renews a short pause while do runs, so a backup that is killed holds up no job for long.
func withoutCleanup(ctx context.Context, b *bus.Bus, do func(context.Context) error) error {
	const pause = 30 * time.Second
	switch busy, err := b.Suspended(ctx, cleaning); {
	case err != nil:
		return err
	case busy:
		return events.Refuse(events.Conflict, "another backup is being made, or was killed less than %s ago: try again", pause)
	}
	working, done := context.WithCancelCause(ctx)
	renew := func() (until time.Time, err error) {
		return time.Now().Add(pause / 2), b.Suspend(context.WithoutCancel(ctx), cleaning, pause)
	}
	until, err := renew()
	if err != nil {
		done(nil)
		return err
	}
	result := make(chan error, 1)
	go func() { result <- do(working); done(nil) }()
	for err == nil && bus.Pause(working, pause/10) && time.Now().Before(until) {
		until, err = renew()
	}
	if err == nil && time.Now().After(until) {
		err = errors.New("this process stood still for so long that cleanup may have gone on: try again")
	}
	done(err)
	if failure := <-result; err == nil {
		err = failure
	}
	return errors.Join(err, b.Resume(context.WithoutCancel(ctx), cleaning))
}

// withArchiveAtRest repeats do until the archive did not change meanwhile.
func withArchiveAtRest(ctx context.Context, b *bus.Bus, do func() error) error {
	const tries = 20
	for range tries {
		before, err := b.End(ctx, bus.Archive)
		if err == nil {
			err = do()
		}
		if err != nil {
			return err
		}
		if after, err := b.End(ctx, bus.Archive); err != nil || after == before {
			return err
		}
		bus.Pause(ctx, 500*time.Millisecond)
	}
	return fmt.Errorf("the archive of finished jobs changed during each of %d tries to copy it", tries)
}

// flow is the order in which a message leads to the next. Each is stored before its cause is acknowledged,
// so copying in this order may repeat one but loses none.
var flow = []bus.Stream{bus.Submissions, bus.Replies, bus.Inbox, bus.Timers, bus.Work, bus.Reports, bus.Statuses, bus.Hooks}

func turn(stream bus.Stream) int {
	if stream == bus.JobLog {
		return len(flow) + 1
	}
	if i := slices.IndexFunc(flow, func(s bus.Stream) bool { return strings.HasPrefix(string(stream), string(s)) }); i >= 0 {
		return i
	}
	return len(flow)
}

func copyStreams(ctx context.Context, b *bus.Bus, f *folder) (manifest, error) {
	m := manifest{Format: format, Streams: map[bus.Stream]bus.Snapshot{}}
	streams, err := b.Streams(ctx)
	if err != nil {
		return m, err
	}
	settled, err := b.End(ctx, bus.Settings)
	if err != nil {
		return m, err
	}
	// No executor's lease outlives a restore.
	streams = slices.DeleteFunc(streams, func(s bus.Stream) bool { return s == bus.Leases })
	slices.SortFunc(streams, func(a, b bus.Stream) int { return turn(a) - turn(b) })
	for _, stream := range streams {
		m.Time = time.Now().UTC()
		err := f.write(snapshotFile(stream), func(w io.Writer) (err error) {
			m.Streams[stream], err = b.Snapshot(ctx, stream, w)
			return err
		})
		if err != nil {
			return m, err
		}
	}
	err = b.Each(ctx, bus.Settings, ">", settled, func(msg *jetstream.RawStreamMsg) bool {
		m.Settings = append(m.Settings, setting{msg.Subject, msg.Data})
		return true
	})
	return m, err
}
