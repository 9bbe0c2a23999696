package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// Sync puts on disk what Restore wrote to a data directory, and what its own NATS did, once that has stopped.
func Sync(data datadir.Dir) (err error) {
	for _, folder := range append([]string{datadir.NATS, datadir.Run}, storeFolders...) {
		err = errors.Join(err, syncTree(data.Path(folder)))
	}
	return err
}

// CheckEmpty refuses a deployment that has anything to lose.
func CheckEmpty(ctx context.Context, b *bus.Bus, data datadir.Dir) error {
	const remedy = "restore into a new data directory, and into NATS with no messages"
	err := walk(data, storeFolders, func(name string, _ fs.FileInfo) error {
		return events.Refuse(events.Conflict, "the deployment is not empty, since it has %s: %s", data.Path(name), remedy)
	})
	if err != nil {
		return err
	}
	streams, err := b.Streams(ctx)
	for _, stream := range streams {
		messages, err := b.Count(ctx, stream)
		if err != nil {
			return err
		}
		if messages > 0 && stream != bus.Leases {
			return events.Refuse(events.Conflict, "the deployment is not empty, since the stream %s has messages: %s", stream, remedy)
		}
	}
	return err
}

// Aftermath bounds each thing that follows a restore even if that failed or was interrupted. NATS may be gone.
const Aftermath = time.Minute

// Restore fills a deployment that CheckEmpty passed, and in which no service runs. If it fails, it takes out
// what it put in. Either way the deployment is then to be provisioned, and services wait until it is.
func (k *Backup) Restore(ctx context.Context, b *bus.Bus, data datadir.Dir, replicas int) error {
	if err := k.restore(ctx, b, data, replicas); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Aftermath)
		defer cancel()
		return errors.Join(err, k.undo(ctx, b, data))
	}
	return nil
}

func (k *Backup) restore(ctx context.Context, b *bus.Bus, data datadir.Dir, replicas int) error {
	if err := b.Drop(ctx, bus.Leases); err != nil {
		return err
	}
	for _, name := range k.files.under(dataDir) {
		to := data.Path(strings.TrimPrefix(name, dataDir))
		err := copyFile(k.files.path(name), to, func(fill func(io.Writer) error) error { return writeFile(to, fill) })
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	for stream := range k.Streams {
		if err := k.restoreStream(ctx, b, stream, replicas); err != nil {
			return err
		}
	}
	for _, s := range k.Settings {
		if _, err := b.Store(ctx, &nats.Msg{Subject: s.Subject, Data: s.Data}); err != nil {
			return err
		}
	}
	if err := b.Resume(ctx, cleaning); err != nil {
		return err
	}
	return wake(ctx, b)
}

func (k *Backup) restoreStream(ctx context.Context, b *bus.Bus, stream bus.Stream, replicas int) error {
	file, err := os.Open(k.files.path(snapshotFile(stream)))
	if err != nil {
		return err
	}
	defer file.Close()
	if err := b.Drop(ctx, stream); err != nil {
		return err
	}
	return b.Restore(ctx, stream, k.Streams[stream], replicas, file)
}

func (k *Backup) undo(ctx context.Context, b *bus.Bus, data datadir.Dir) (err error) {
	for stream := range k.Streams {
		err = errors.Join(err, b.Drop(ctx, stream))
	}
	return errors.Join(err, walk(data, storeFolders, func(name string, _ fs.FileInfo) error { return os.Remove(data.Path(name)) }))
}

// wake sets a timer for each job whose work, timer or status may have been copied before its last entry.
func wake(ctx context.Context, b *bus.Bus) error {
	logs, err := b.Subjects(ctx, bus.JobLog, ">")
	for _, subject := range logs {
		ref, ok := bus.JobOf(subject)
		if !ok {
			continue
		}
		last, err := b.Last(ctx, bus.Statuses, ref.StatusSubject())
		if err != nil {
			return err
		}
		var status events.Status
		if last == nil || json.Unmarshal(last.Data, &status) != nil || !status.State.Final() {
			if err := b.SetTimer(ctx, ref, time.Now()); err != nil {
				return err
			}
		}
	}
	return err
}
