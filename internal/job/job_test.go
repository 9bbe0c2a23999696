package job_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

var (
	start  = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.FixedZone("east", 3600))
	failed = &events.Failure{Reason: events.ReasonStepFailed, Message: "it exited with 1"}
)

const commands = `
setup: [{name: deps, run: a}]
steps: [{name: fix, run: b}, {name: format, run: c}]
checks: [{name: unit, run: d}, {name: lint, run: e, required: false}, {name: types, run: f}]
`

// submitted returns a job after its submission and the entries, which come a second apart.
func submitted(t *testing.T, file string, entries ...events.Entry) job.Job {
	t.Helper()
	document, err := contract.Parse("job.yaml", []byte(file))
	require.NoError(t, err)
	spec, err := contract.Resolve(document.Job, nil)
	require.NoError(t, err)
	first := events.Entry{Request: &events.Request{Submit: &events.Submission{Job: spec}}}
	return with(with(job.Job{Ref: events.Ref{Tenant: "acme", ID: "id"}}, first), entries...)
}

func with(j job.Job, entries ...events.Entry) job.Job {
	for _, e := range entries {
		e.Revision, e.Time = j.Revision()+1, start.Add(time.Duration(j.Revision())*time.Second)
		j = j.With(&e)
	}
	return j
}

func ran(run events.Run) events.Entry { return events.Entry{Run: &run} }

func acted(a events.Action) events.Entry { return events.Entry{Action: &a} }

func signalled(name, payload string) events.Entry {
	return events.Entry{Request: &events.Request{Signal: &events.Signal{Name: name, Payload: json.RawMessage(payload)}}}
}

func TestAJobExistsOnceItIsSubmitted(t *testing.T) {
	assert.False(t, job.Job{}.Exists())
	j := submitted(t, commands, events.Entry{}, events.Entry{})
	assert.True(t, j.Exists())
	assert.Equal(t, 3, j.Revision())
	assert.Equal(t, start, j.Created())
	assert.Equal(t, start.Add(2*time.Second), j.Updated())
}

func TestJobsThatShareAPastDoNotShareAFuture(t *testing.T) {
	past := submitted(t, commands, ran(events.Run{Name: "deps"}))
	past.Log, past.Runs = slices.Grow(past.Log, 1), slices.Grow(past.Runs, 1)
	one, other := with(past, ran(events.Run{Name: "fix"})), with(past, ran(events.Run{Name: "format"}))

	assert.Len(t, past.Runs, 1)
	assert.Equal(t, "fix", one.Runs[1].Name)
	assert.Equal(t, "fix", one.Log[2].Run.Name)
	assert.Equal(t, "format", other.Runs[1].Name)
}

func TestAFactStandsUntilAnotherReplacesIt(t *testing.T) {
	base, latest := &events.Base{Commit: "abc"}, &events.Seal{Missing: []string{"the latest"}}
	j := submitted(t, commands, events.Entry{Base: base, Seal: &events.Seal{}}, events.Entry{Seal: latest}, events.Entry{})
	assert.Same(t, base, j.Base)
	assert.Same(t, latest, j.Seal)
}

func TestStepsAreFoundByPlaceAndByName(t *testing.T) {
	j := submitted(t, commands)
	for i, want := range []string{"setup deps", "step fix", "step format"} {
		step, stage, ok := j.StepAt(i)
		assert.True(t, ok)
		assert.Equal(t, want, string(stage)+" "+step.Name)
	}
	_, _, ok := j.StepAt(3)
	assert.False(t, ok, "a check is not a step")

	for name, run := range map[string]string{"deps": "a", "format": "c", "types": "f", "nothing": "", "": ""} {
		step, ok := j.Named(name)
		assert.Equal(t, run != "", ok, name)
		assert.Equal(t, run, step.Run.Shell, name)
	}
}

func TestCheckpointsLeaveOutEmptyLayersAndOtherStages(t *testing.T) {
	first, second := events.BlobOf([]byte("1")), events.BlobOf([]byte("2"))
	j := submitted(t, commands,
		ran(events.Run{Stage: events.StageSetup, Checkpoint: events.BlobOf([]byte("0"))}),
		ran(events.Run{Stage: events.StageStep, Checkpoint: first}),
		ran(events.Run{Stage: events.StageStep, Checkpoint: events.BlobOf(nil)}),
		ran(events.Run{Stage: events.StageStep, Checkpoint: second}))
	assert.Equal(t, []events.Blob{first, second}, j.Checkpoints(events.StageStep))
}

func TestAResultHoldsUntilAnotherStepRuns(t *testing.T) {
	j := submitted(t, commands, ran(events.Run{Stage: events.StageSetup}))
	assert.Equal(t, events.BlobOf(nil), j.Collected().Patch, "no step has run, so the diff is known to be empty")

	step := ran(events.Run{Stage: events.StageStep})
	j = with(j, step)
	assert.Nil(t, j.Collected())

	result := &events.Result{Patch: events.BlobOf([]byte("patch")), Diff: events.DiffStat{Files: 2}}
	j = with(j, events.Entry{Result: result}, ran(events.Run{Stage: events.StageCheck}))
	assert.Same(t, result, j.Collected())
	assert.Equal(t, &result.Diff, j.Status().Diff)

	j = with(j, step)
	assert.Nil(t, j.Collected())
	assert.Nil(t, j.Status().Diff)
	assert.Nil(t, with(j, events.Entry{Result: &events.Result{}}).Status().Diff, "a diff that could not be taken is not an empty one")
}

func TestOutputIsFromTheLastTryOfTheLastStepThatGaveAny(t *testing.T) {
	returned := func(stage events.Stage, name, output string) events.Entry {
		return ran(events.Run{Stage: stage, Name: name, Output: json.RawMessage(output)})
	}
	j := submitted(t, commands)
	assert.Nil(t, j.Output())

	j = with(j, returned(events.StageStep, "fix", "1"), returned(events.StageStep, "format", "2"))
	assert.Equal(t, "2", string(j.Output()))

	j = with(j, ran(events.Run{Stage: events.StageStep, Name: "format"}), returned(events.StageCheck, "unit", "3"))
	assert.Equal(t, "1", string(j.Status().Output))
}

func TestEachWaitTakesOneSignalAndRepliesAreOfFinishedSteps(t *testing.T) {
	j := submitted(t, `
agent_compute_contract: {control_plane: {actions: [call]}}
steps: [{name: first, wait_for: a}, {name: other, wait_for: b}, {name: second, wait_for: a}, {name: ask, action: call}]
`, signalled("a", "1"), signalled("b", "2"))
	second, _ := j.Named("second")
	assert.Nil(t, j.SignalFor(second))

	j = with(j, signalled("a", "3"), acted(events.Action{Step: "ask", Reply: json.RawMessage("4")}))
	assert.Len(t, j.Signals("a"), 2)
	assert.Empty(t, j.Replies())

	j = with(j, events.Entry{Position: events.Position{Step: 4}})
	assert.Equal(t, map[string]json.RawMessage{
		"first": []byte("1"), "other": []byte("2"), "second": []byte("3"), "ask": []byte("4"),
	}, j.Replies())
}

func TestRequestsComeWithTheirTimes(t *testing.T) {
	j := submitted(t, commands, events.Entry{}, signalled("a", "1"), signalled("b", "2"))
	var times []time.Time
	for at, request := range j.Requests() {
		if times = append(times, at); request.Signal != nil {
			break
		}
	}
	assert.Equal(t, []time.Time{start, start.Add(2 * time.Second)}, times)
}

func TestActionsKeepTheLatestRecordOfEachWrite(t *testing.T) {
	done := events.Action{Step: "stock", Try: 2, Outcome: events.Done}
	undoing := events.Action{Step: events.UndoPrefix + "stock", Try: 1, Intent: &events.Intent{}}
	j := submitted(t, commands, acted(events.Action{Step: "stock", Try: 1, Outcome: events.Retry}), events.Entry{}, acted(done), acted(undoing))
	assert.Equal(t, []events.Action{done, undoing}, j.Actions())
	assert.Equal(t, done, j.ActionOf("stock"))
	assert.Zero(t, j.ActionOf(events.Promotion))
}

func TestFailedChecksAreRequiredOnesWhoseLastTryFailed(t *testing.T) {
	j := submitted(t, commands, ran(events.Run{Name: "fix", Failure: failed}))
	assert.Empty(t, j.FailedChecks())
	for _, name := range []string{"unit", "lint", "types"} {
		j = with(j, ran(events.Run{Name: name, Failure: failed}))
	}
	assert.Equal(t, []string{"unit", "types"}, j.FailedChecks())
	assert.Equal(t, []string{"types"}, with(j, ran(events.Run{Name: "unit"})).FailedChecks())
}
