package summary

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

var (
	signingKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	keys       = receipt.Keys{signingKey.Public().(ed25519.PublicKey)}
	noon       = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
)

// draft is a bundle before it is signed.
type draft struct {
	receipt.Run
	schema    string
	decisions []events.Decision
	// With a log, it gets a receipt.
	log []events.Entry
}

func newDraft() *draft {
	job := contract.Job{Steps: []contract.Step{{Name: "agent", Run: contract.Command{Shell: "./fix"}}}}.WithDefaults()
	job.Contract.Execution.Network.Allow = []contract.NetworkRule{{Host: "a.test"}, {Host: "b.test"}}
	return &draft{schema: receipt.RunType, Run: receipt.Run{
		Job: events.Ref{Tenant: "default", ID: events.NewID()}, Contract: *job.Contract, Plan: receipt.PlanOf(job),
		Inputs: receipt.Inputs{
			Values: map[string]string{"issue": "7"}, Source: &contract.Source{Git: "https://git.test/shop"}, Base: &events.Base{Commit: "c1", Tree: "t1"},
		},
		ImageReference: "registry.test/node:24", ImageDigest: "sha256:24", Identifiers: map[string]string{"model": "small"},
	}}
}

func jsonLines[T any](t *testing.T, lines []T) *fstest.MapFile {
	var text strings.Builder
	for _, line := range lines {
		require.NoError(t, json.NewEncoder(&text).Encode(line))
	}
	return &fstest.MapFile{Data: []byte(text.String())}
}

func sign[P receipt.Predicate](t *testing.T, dir fstest.MapFS, kind string, predicate P, names ...string) *fstest.MapFile {
	statement := receipt.Statement[P]{Type: receipt.StatementType, PredicateType: kind, Predicate: predicate}
	for _, name := range names {
		digest := strings.TrimPrefix(events.BlobOf(dir[name].Data).Digest, "sha256:")
		statement.Subject = append(statement.Subject, receipt.Subject{Name: name, Digest: receipt.DigestSet{SHA256: digest}})
	}
	payload, err := json.Marshal(statement)
	require.NoError(t, err)
	envelope, err := receipt.Envelope(payload, ed25519.Sign(signingKey, receipt.Message(payload)), keys[0])
	require.NoError(t, err)
	return &fstest.MapFile{Data: envelope}
}

func (d *draft) seal(t *testing.T) fstest.MapFS {
	dir := fstest.MapFS{receipt.NetworkFile: jsonLines(t, d.decisions), "logs/agent.stdout": {Data: []byte("done\n")}}
	dir[receipt.RunFile] = sign(t, dir, d.schema, d.Run, receipt.NetworkFile, "logs/agent.stdout")
	if d.log != nil {
		dir[receipt.EventsFile] = jsonLines(t, d.log)
		last := receipt.Receipt{Job: d.Job, Run: events.BlobOf(dir[receipt.RunFile].Data).Digest, Outcome: events.Outcome{State: events.Succeeded}}
		dir[receipt.ReceiptFile] = sign(t, dir, receipt.ReceiptType, last, receipt.RunFile, receipt.EventsFile)
	}
	return dir
}

func (d *draft) summary(t *testing.T) *Summary {
	s, err := OfFolder(d.seal(t), keys)
	require.NoError(t, err)
	return s
}

func ended() *draft {
	d := newDraft()
	d.log = []events.Entry{{Time: noon, Position: events.Position{Phase: events.PhaseReceipt}}}
	return d
}

func TestASummaryTrustsWhatVerifyTrusts(t *testing.T) {
	whole := ended().summary(t)
	assert.Equal(t, Signature{State: Verified, KeyID: events.BlobOf(keys[0]).Digest, Whole: true}, whole.Evidence.Signature)
	assert.Len(t, whole.Evidence.Files, 5)

	for problem, spoil := range map[string]func(fstest.MapFS){
		`"logs/agent.stdout" was changed`: func(dir fstest.MapFS) { dir["logs/agent.stdout"].Data = nil },
		`"network.jsonl" was changed`:     func(dir fstest.MapFS) { dir[receipt.NetworkFile].Data = []byte("{}\n") },
		`"events.jsonl" is missing`:       func(dir fstest.MapFS) { delete(dir, receipt.EventsFile) },
		`"events.jsonl" was added`:        func(dir fstest.MapFS) { delete(dir, receipt.ReceiptFile) },
		`"network.jsonl" is not a regular file`: func(dir fstest.MapFS) {
			dir[receipt.NetworkFile].Mode = fs.ModeNamedPipe
		},
		"receipt.dsse.json: not a DSSE envelope with one signature": func(dir fstest.MapFS) { dir[receipt.ReceiptFile].Data = nil },
		"run.dsse.json is not the run that receipt.dsse.json names": func(dir fstest.MapFS) { dir[receipt.ReceiptFile] = ended().seal(t)[receipt.ReceiptFile] },
	} {
		dir := ended().seal(t)
		spoil(dir)
		_, err := keys.VerifyUnfinished(dir)
		require.Error(t, err, problem)
		for _, keys := range []receipt.Keys{keys, nil} {
			s, err := OfFolder(dir, keys)
			require.NoError(t, err, problem)
			assert.Equal(t, Broken, s.Evidence.Signature.State, problem)
			assert.False(t, s.Evidence.Signature.Whole, problem)
			assert.Contains(t, s.Evidence.Signature.Problems, problem)
			assert.Zero(t, s.Network.Denied, "what was not signed is not shown")
		}
	}
}

func TestOnlyTheRightKeyVerifies(t *testing.T) {
	dir := ended().seal(t)
	s, err := OfFolder(dir, nil)
	require.NoError(t, err)
	assert.Equal(t, Signature{State: Unchecked}, s.Evidence.Signature)

	other, _, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	s, err = OfFolder(dir, receipt.Keys{other})
	require.NoError(t, err)
	assert.Equal(t, Broken, s.Evidence.Signature.State)
	assert.Empty(t, s.Evidence.Signature.KeyID)
}

func TestWhatIsNoBundleIsRefused(t *testing.T) {
	for _, dir := range []fstest.MapFS{{}, {receipt.RunFile: {Data: []byte("{}")}}, {receipt.RunFile: ended().seal(t)[receipt.ReceiptFile]}} {
		_, err := OfFolder(dir, nil)
		require.ErrorIs(t, err, ErrNotBundle)
	}
}

func TestAStoreThatIsAwayIsNoForgery(t *testing.T) {
	dir, away := ended().seal(t), errors.New("the store is away")
	for _, failing := range []string{receipt.RunFile, receipt.ReceiptFile, receipt.NetworkFile, receipt.EventsFile} {
		_, err := Of(Source{Keys: keys, Read: func(name string) ([]byte, error) {
			if name == failing {
				return nil, away
			}
			return dir.ReadFile(name)
		}})
		require.ErrorIs(t, err, away, failing)
	}
}

func TestASealIsBehindOnceTheJobHasRunMore(t *testing.T) {
	for _, sealed := range []bool{true, false} {
		s, err := Of(Source{Read: newDraft().seal(t).ReadFile, Log: []*events.Entry{{Position: events.Position{Sealed: sealed}}}})
		require.NoError(t, err)
		assert.Equal(t, !sealed, s.Evidence.Behind)
	}
}

func TestALogThatNoSchedulerWouldWriteIsStillRead(t *testing.T) {
	d := ended()
	d.log = []events.Entry{
		{Release: &events.Release{}, Request: &events.Request{Submit: &events.Submission{}}},
		{Position: events.Position{Phase: events.PhaseAct}}, {Position: events.Position{Phase: events.PhaseWait}}, {Position: events.Position{Phase: events.PhaseDone}},
	}
	assert.Len(t, d.summary(t).Timeline, 3)
	d.log = d.log[3:]
	assert.Empty(t, d.summary(t).Timeline)
}

func TestEveryFileOutOfScopeIsMarked(t *testing.T) {
	d := newDraft()
	d.Contract.Evidence.Scope, d.Plan.Scope = &contract.Scope{Paths: []string{"src/**"}}, &contract.Scope{Exclude: []string{"src/keys"}}
	d.Diff = &receipt.Diff{OutOfScope: []string{`"src/keys/a" may not change`, "and 2 more"}, Changes: []events.Change{
		{Path: "src/keys/a"}, {Path: "src/keys/b"}, {Path: "src/moved", From: "Makefile"}, {Path: "src/price"},
	}}
	marks := func() (all []bool) {
		for _, change := range d.summary(t).Diff.Changes {
			all = append(all, change.OutOfScope)
		}
		return all
	}
	assert.Equal(t, []bool{true, true, true, false}, marks())
	d.Plan = nil
	assert.Equal(t, []bool{true, false, true, false}, marks(), "without the job's own scope, those that the executor named")
	d.Diff.OutOfScope, d.Diff.Changes = nil, []events.Change{{Path: "[redacted:KEY]"}}
	assert.Equal(t, []bool{false}, marks(), "the executor saw the real name")
}

func TestNoAmountOfAllowedTrafficHidesADenial(t *testing.T) {
	d := newDraft()
	for i := range maxRequests + 5 {
		d.decisions = append(d.decisions, events.Decision{Verdict: events.Allow, Host: "a.test", Path: fmt.Sprint("/", i), Reason: events.NetRule})
	}
	denial := events.Decision{Verdict: events.Deny, Host: "c.test", Port: 443, Reason: events.NetNotAllowed}
	d.decisions = append(d.decisions, denial, denial)
	d.decisions[len(d.decisions)-1].Count = 9

	network := d.summary(t).Network
	assert.Equal(t, []int{maxRequests + 5, 10, 5}, []int{network.Allowed, network.Denied, network.Unlisted})
	assert.Equal(t, Requests{Verdict: events.Deny, Host: "c.test", Port: 443, Reason: events.NetNotAllowed, Why: events.NetNotAllowed.Explain(), Count: 10}, network.Requests[0])
}

func TestTheTimelineFollowsALostAttemptAndAReview(t *testing.T) {
	running := func(epoch int) events.Position {
		return events.Position{Phase: events.PhaseExecute, Assignment: &events.Assignment{
			Epoch: epoch, Task: events.Task{Kind: events.TaskRun, Stage: events.StageStep, Name: "agent", Try: epoch},
		}}
	}
	queued, waiting := events.Position{Phase: events.PhaseExecute}, events.Position{Phase: events.PhaseWait, Wait: &events.Wait{For: events.ForApproval, Why: "look"}}
	log := []*events.Entry{
		{Position: queued},
		{Position: running(1), Attempt: &events.Attempt{Epoch: 1}},
		{Position: queued, Release: &events.Release{Fault: &events.Failure{Reason: events.ReasonExecutorLost, Message: "lost"}}},
		{Position: running(2), Attempt: &events.Attempt{Epoch: 2}},
		{Position: running(2), Request: &events.Request{Signal: &events.Signal{Name: "early"}}},
		{Position: events.Position{Phase: events.PhaseSeal}, Run: &events.Run{Name: "agent"}},
		{Position: waiting},
		{Position: events.Position{Phase: events.PhaseClean}, Request: &events.Request{By: "ada", Reject: &events.Review{}}},
	}
	for i, e := range log {
		e.Time = noon.Add(time.Duration(i) * time.Second)
	}
	s, err := Of(Source{Log: log})
	require.NoError(t, err)
	var spans []string
	for _, span := range s.Timeline {
		spans = append(spans, fmt.Sprintf("%s %s %d %s %s", span.Plane, span.Kind, span.Epoch, span.State, span.Detail))
	}
	assert.Equal(t, []string{
		"control queue 0 succeeded ", "execution step 1 failed lost", "control queue 0 succeeded ", "execution step 2 succeeded ",
		"evidence seal 0 succeeded ", "control approval 0 rejected rejected by ada", "control cleanup 0 running ",
	}, spans)
	assert.Equal(t, Timing{TotalMS: 7000, QueuedMS: 2000, RunningMS: 3000, WaitingMS: 1000}, s.Time)
	assert.Equal(t, "lost", s.Attempts[0].Fault.Message)
	assert.Nil(t, s.Evidence)
}

func TestAPromotionThatWaitsIsNamedAfterNoStep(t *testing.T) {
	wait := &events.Wait{For: events.ForResolution, Step: events.Promotion}
	s, err := Of(Source{Log: []*events.Entry{{Position: events.Position{Phase: events.PhaseWait, Wait: wait}}}})
	require.NoError(t, err)
	assert.Equal(t, []Span{{Plane: ControlPlane, Kind: "resolution", State: events.Waiting}}, s.Timeline)
}

func TestTheContractInWords(t *testing.T) {
	d := newDraft()
	c := &d.Contract
	c.Execution.Network.Allow[1] = contract.NetworkRule{Host: "b.test", Ports: []uint16{443, 8443}, Methods: []string{"GET"}, Paths: []string{"/v1/**"}}
	c.Execution.Authority, d.Grants = map[string]contract.Access{"model": contract.Write, "repository": contract.None}, []string{"model-key"}
	c.Evidence.PromoteIf, c.Control.PauseBefore = []contract.Condition{contract.RequiredTestsPass, contract.ReviewerApproves}, []contract.Pause{contract.PullRequestCreation}
	d.Plan.Promote, d.Plan.Scope = &contract.Promote{Action: "pull"}, &contract.Scope{Paths: []string{"src/**"}, MaxFiles: 1}
	d.Actions = map[string]events.ActionTerms{"pull": {Pause: contract.PullRequestCreation, Target: "acme/shop"}}
	assert.Equal(t, []Term{
		{"Sandbox", "Its code runs in a sandbox that may share the host's kernel, with the host's own tools."},
		{"Files", "It may write to /workspace and /tmp."},
		{"Network", "It may reach only a.test and b.test (ports 443, 8443; GET; /v1/**)."},
		{"Credentials", "The gateway adds model-key to its requests; the sandbox holds no secret. Its authority is to write model."},
		{"Limits", "A sandbox lives for at most 1h. If the platform fails, it is tried up to 3 times."},
		{"Scope", "The diff may change only src/**. It may change at most 1 file."},
		{"Promotion", "It succeeds only if the required checks pass and a reviewer approves. Its result is promoted by pull, which writes to acme/shop. That waits for a reviewer."},
	}, d.summary(t).Terms)
}
