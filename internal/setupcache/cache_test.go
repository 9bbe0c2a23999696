package setupcache

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

var made = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// draft is what a job's log is made from.
type draft struct {
	events.Submission
	tenant, source string
	attempt        events.Attempt
	start          events.Start
}

func newDraft(edit func(*draft)) draft {
	d := draft{tenant: "shop", source: "files"}
	d.SetupExpiry = contract.Duration(time.Hour)
	d.Job = contract.Job{
		Setup:      []contract.Step{{Name: "a", Run: contract.Command{Shell: "a"}}, {Name: "b", Run: contract.Command{Shell: "b"}}},
		SetupCache: &contract.SetupCache{WithoutInputs: []string{"issue", "data_class"}}, Input: map[string]string{},
	}.WithDefaults()
	edit(&d)
	return d
}

func asItIs(*draft) {}

func (d draft) job() job.Job {
	return job.Job{Ref: events.Ref{Tenant: d.tenant, ID: events.NewID()}}.
		With(&events.Entry{Request: &events.Request{Submit: &d.Submission}}).With(&events.Entry{Start: &d.start, Attempt: &d.attempt})
}

func (d draft) key() string { return Key(d.job(), &d.attempt, d.source) }

func TestTheKeyCoversAllThatSetupIsGivenAndNoMore(t *testing.T) {
	terms := func(d *draft) *contract.ExecutionPlane { return &d.Job.Contract.Execution }
	seen := map[string]string{newDraft(asItIs).key(): "nothing"}
	for what, edit := range map[string]func(*draft){
		"tenant":         func(d *draft) { d.tenant = "lab" },
		"source":         func(d *draft) { d.source = "others" },
		"command":        func(d *draft) { d.Job.Setup[1].Run.Shell = "c" },
		"its variables":  func(d *draft) { d.Job.Setup[0].Env = map[string]string{"A": ""} },
		"its network":    func(d *draft) { d.Job.Setup[0].Network = &contract.StepNetwork{} },
		"variables":      func(d *draft) { d.Job.Env = map[string]string{"A": ""} },
		"input":          func(d *draft) { d.Job.Input["flavour"] = "" },
		"data class":     func(d *draft) { d.Job.Input["data_class"] = "secret" },
		"input file":     func(d *draft) { d.Job.Files = map[string]contract.File{"f": {Blob: "x"}} },
		"network":        func(d *draft) { terms(d).Network.Allow = []contract.NetworkRule{{Host: "mirror.test"}} },
		"filesystem":     func(d *draft) { terms(d).Filesystem.Write = []string{"/workspace"} },
		"programs":       func(d *draft) { terms(d).Commands = []string{"sh"} },
		"grants":         func(d *draft) { d.Grants = []string{"registry"} },
		"config":         func(d *draft) { d.Policy = "v2" },
		"ceiling":        func(d *draft) { d.Ceiling = &events.Ceiling{Name: "strict"} },
		"image":          func(d *draft) { d.attempt.ImageVersion = "sha256:1" },
		"host's image":   func(d *draft) { d.attempt.Host = "other" },
		"platform":       func(d *draft) { d.attempt.Platform = "linux/arm64" },
		"driver":         func(d *draft) { d.attempt.Driver = "gvisor" },
		"region":         func(d *draft) { d.attempt.Region = "us" },
		"drive":          func(d *draft) { d.start.Drives = []events.MountedDrive{{Content: events.BlobOf([]byte("x"))}} },
		"snapshot below": func(d *draft) { d.start.Setup = []events.Blob{events.BlobOf([]byte("x"))} },
	} {
		key := newDraft(edit).key()
		assert.NotContains(t, seen, key, what)
		seen[key] = what
	}
	assert.Equal(t, newDraft(asItIs).key(), newDraft(func(d *draft) {
		d.Job.Name, d.Job.Input["issue"], d.Job.Steps, d.Job.Source = "other", "2", d.Job.Setup[:1], &contract.Source{Commit: "later"}
	}).key())
	on := func(host string) string {
		return newDraft(func(d *draft) { d.Image, d.attempt.Host = &events.Image{}, host }).key()
	}
	assert.Equal(t, on("one"), on("another"), "an OCI image is the same everywhere")
}

// ran returns a job after one more command of its setup.
func ran(t *testing.T, files *stores.Set, j job.Job, at time.Time, use events.CacheUse) job.Job {
	checkpoint, err := files.Checkpoints(j.Ref, events.Stores{}).PutBytes(fmt.Append(nil, j.ID, j.Step))
	require.NoError(t, err)
	return j.With(&events.Entry{Time: at, Run: &events.Run{Stage: events.StageSetup, Checkpoint: checkpoint, Cache: &use}, Position: events.Position{Step: j.Step + 1}})
}

func TestWhenAResultIsFound(t *testing.T) {
	files, fresh := stores.Local(t.TempDir(), t.TempDir()), newDraft(asItIs).job
	fill := func(at time.Time, first, second events.CacheUse) string {
		j := ran(t, files, ran(t, files, fresh(), at, first), at, second)
		_, err := Answer(files, j, "", at)
		require.NoError(t, err)
		return j.ID
	}
	hit := func(j job.Job, source string, after time.Duration) *events.CacheHit {
		answer, err := Answer(files, j, source, made.Add(after))
		require.NoError(t, err)
		if answer.Hit != nil {
			left, err := files.Checkpoints(j.Ref, events.Stores{}).Read(answer.Checkpoint.Digest)
			require.NoError(t, err)
			assert.Equal(t, fmt.Sprint(answer.Hit.Job, j.Step), string(left))
		}
		return answer.Hit
	}
	good := events.CacheUse{Files: "files"}
	fill(made, good, events.CacheUse{Files: "files", Unfit: "no"})
	fill(made, good, events.CacheUse{Files: "moved"})
	fill(made, events.CacheUse{Files: "files", Hit: &events.CacheHit{}}, good)
	assert.Nil(t, hit(fresh(), "files", 0))
	assert.Nil(t, hit(fresh(), "moved", 0))

	older := fill(made, good, good)
	first := hit(fresh(), "files", time.Hour-time.Second)
	require.NotNil(t, first)
	assert.Equal(t, events.CacheHit{Key: newDraft(asItIs).key(), Job: older, Made: made}, *first)
	expiring := func(after time.Duration) job.Job {
		return newDraft(func(d *draft) { d.SetupExpiry = contract.Duration(after) }).job()
	}
	assert.Nil(t, hit(expiring(2*time.Hour), "files", time.Hour), "its maker's expiry holds")
	assert.Nil(t, hit(expiring(time.Minute), "files", time.Minute), "and so does its reader's")

	newer := fill(made.Add(time.Second), good, good)
	assert.Equal(t, newer, hit(fresh(), "files", time.Minute).Job)
	assert.Equal(t, older, hit(ran(t, files, fresh(), made, events.CacheUse{Hit: first}), "files", time.Minute).Job, "two results are never mixed")
	assert.Nil(t, hit(ran(t, files, fresh(), made, good), "files", time.Minute), "nor is one laid over a job's own")
}

func TestPruneKeepsTheNewestThatHaveNotExpired(t *testing.T) {
	store := stores.Local(t.TempDir(), t.TempDir()).Blobs("")
	for n := range Most + 2 {
		at := made.Add(time.Duration(n) * time.Second)
		_, err := store.Setups("shop").In(result{events.CacheHit{Key: "ab", Job: fmt.Sprint(n), Made: at}, at.Add(time.Hour)}.name()).PutNamed(listName, []byte("[]"))
		require.NoError(t, err)
	}
	oldest := func(after time.Duration) string {
		require.NoError(t, Prune(store, "shop", made.Add(after)))
		results, err := list(store.Setups("shop"), "")
		require.NoError(t, err)
		return results[len(results)-1].Job
	}
	assert.Equal(t, "2", oldest(0))
	assert.Equal(t, "11", oldest(time.Hour+10*time.Second))
}
