package evidence

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/holds"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

const (
	vault = "vault"
	day   = 24 * time.Hour
)

// fixture is a service whose destination, vault, has a folder in each of some regions.
type fixture struct {
	*keeper
	t    *testing.T
	dirs []string
	// now is the time of the last round.
	now time.Time
	// live is the one job that has a log.
	live job.Job
}

func setup(t *testing.T, expire bool, regions ...string) *fixture {
	t.Parallel()
	f := &fixture{t: t, now: time.Now()}
	destination := config.Destination{Expire: expire}
	for _, region := range regions {
		f.dirs = append(f.dirs, filepath.Join(t.TempDir(), region))
		f.wipe(len(f.dirs) - 1)
		destination.Copies = append(destination.Copies, config.Store{Region: region, Dir: f.dirs[len(f.dirs)-1]})
	}
	keys := t.TempDir()
	_, err := MakeKey(keys)
	require.NoError(t, err)
	c := &config.Config{Stores: config.Stores{Evidence: map[string]config.Destination{vault: destination}}}
	files := stores.Open(c, t.TempDir(), t.TempDir())
	s := &Service{Options: Options{Stores: files, KeyFile: filepath.Join(keys, KeyFile), Redactor: redact.New(nil, nil)}, log: zerolog.Nop()}
	s.load = func(context.Context, events.Ref) (joblog.Head, error) { return joblog.Head{Job: f.live}, nil }
	require.NoError(t, s.publishKey())
	f.keeper = &keeper{Service: s, d: files.Destination(vault)}
	require.NoError(t, f.after(0))
	return f
}

// after runs a round some time after the last.
func (f *fixture) after(d time.Duration) error {
	f.now = f.now.Add(d)
	return f.round(f.t.Context(), f.now)
}

func (f *fixture) cut(i int) (restore func()) {
	require.NoError(f.t, os.Rename(f.dirs[i], f.dirs[i]+".away"))
	require.NoError(f.t, os.Mkdir(f.dirs[i], 0o700)) // its mount point
	return func() {
		require.NoError(f.t, os.Remove(f.dirs[i]))
		require.NoError(f.t, os.Rename(f.dirs[i]+".away", f.dirs[i]))
	}
}

func (f *fixture) wipe(i int) {
	require.NoError(f.t, os.RemoveAll(f.dirs[i]))
	require.NoError(f.t, os.Mkdir(f.dirs[i], 0o700))
	require.NoError(f.t, os.WriteFile(filepath.Join(f.dirs[i], blob.Marker), nil, 0o600))
}

// ran returns a job whose one step has printed its id.
func (f *fixture) ran(retainDays int) job.Job {
	return f.ranAs(events.Ref{Tenant: "acme", ID: events.NewID()}, retainDays)
}

func (f *fixture) ranAs(ref events.Ref, retainDays int) job.Job {
	spec := contract.Job{Steps: []contract.Step{{Name: "greet"}}}.WithDefaults()
	spec.Contract.Evidence.RetainDays = retainDays
	at := events.Stores{Evidence: vault}
	j := job.Job{Ref: ref}
	out, err := f.Stores.Job(j.Ref, at).PutBytes([]byte(j.ID))
	require.NoError(f.t, err)
	j = j.With(&events.Entry{Time: f.now, Request: &events.Request{Submit: &events.Submission{Job: spec, Stores: at}}})
	run := &events.Run{Stage: events.StageStep, Name: "greet", Try: 1, Stdout: events.Log{Blob: out}, Stderr: events.Log{Blob: blob.Empty}}
	return j.With(&events.Entry{Time: f.now, Run: run})
}

func (f *fixture) sealed(j job.Job) job.Job {
	report, err := f.seal(f.t.Context(), j)
	require.NoError(f.t, err)
	require.Empty(f.t, report.Seal.Missing)
	return j.With(&events.Entry{Time: f.now, Seal: report.Seal})
}

// endedAs returns the digest of the job's receipt.
func (f *fixture) endedAs(j job.Job, state events.State) string {
	j = j.With(&events.Entry{Time: f.now, Cleanup: &events.Cleanup{}, Position: events.Position{Outcome: &events.Outcome{State: state}}})
	report, err := f.receipt(f.t.Context(), j)
	require.NoError(f.t, err)
	return report.Receipt.Digest
}

func (f *fixture) ended(j job.Job) events.Ref {
	f.endedAs(j, events.Succeeded)
	return j.Ref
}

func (f *fixture) job(retainDays int) events.Ref { return f.ended(f.sealed(f.ran(retainDays))) }

func (f *fixture) decide(job events.Ref, event events.CustodyEvent, by, reason string) error {
	_, err := f.change(holds.Change{Job: job, Destination: vault, Record: events.Custody{Event: event, By: by, Reason: reason}}, f.now)
	return err
}

// whole says of each copy whether it alone gives a job's bundle, and the keys that verify it.
func (f *fixture) whole(job events.Ref) []bool {
	var whole []bool
	for _, top := range f.d.Top.Copies() {
		d := &stores.Destination{Top: top}
		keys, _ := d.Keys()
		envelope, _ := d.Receipt(job)
		last, err := receipt.OpenWithAny[receipt.Receipt](envelope, keys)
		ok := err == nil
		if ok {
			envelope, _ = d.Job(job).Read(last.Predicate.Run)
			run, err := receipt.OpenWithAny[receipt.Run](envelope, keys)
			if ok = err == nil; ok {
				for _, subject := range append(run.Subject, last.Subject...) {
					ok = ok && d.Job(job).Verify(subject.Digest.String()) == nil
				}
			}
		}
		whole = append(whole, ok)
	}
	return whole
}
