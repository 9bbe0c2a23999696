package evidence

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

var everywhere, nowhere = []bool{true, true, true}, []bool{false, false, false}

func TestWithTwoRegionsASealWaitsForBoth(t *testing.T) {
	f := setup(t, false, "eu", "us")
	j := f.ran(0)
	restore := f.cut(1)
	_, err := f.seal(t.Context(), j)
	require.ErrorContains(t, err, "1 of the 2 regions")
	restore()
	assert.Equal(t, []bool{true, true}, f.whole(f.ended(f.sealed(j))), "what the first try left in one copy is in both")
}

func TestAStoreThatIsUnknownLosesNoFile(t *testing.T) {
	f := setup(t, false, "eu")
	j := f.ran(0)
	j.Submission.Stores.Blobs = "renamed"
	_, err := f.seal(t.Context(), j)
	require.ErrorContains(t, err, `no blob store named "renamed"`)
	assert.False(t, blob.Lost(err))
}

func TestACopyThatWasAwayCatchesUp(t *testing.T) {
	f := setup(t, false, "eu", "us", "ap")
	restore := f.cut(0)
	job := f.job(0)
	require.ErrorContains(t, f.after(roundEvery), "away")
	restore()
	assert.Equal(t, []bool{false, true, true}, f.whole(job))

	require.NoError(t, f.after(roundEvery))
	assert.Equal(t, everywhere, f.whole(job))
	notes, err := f.d.Top.In(behindNotes).Names("")
	require.NoError(t, err)
	assert.Empty(t, notes)
}

func TestEachCopyInTurnMayBeWiped(t *testing.T) {
	f := setup(t, true, "eu", "us", "ap")
	due, held := f.job(1), f.job(1)
	require.NoError(t, f.decide(held, events.EvidenceHeld, "admin", "a dispute"))
	for i := range f.dirs {
		f.wipe(i)
		require.NoError(t, f.after(roundEvery))
		assert.Equal(t, everywhere, f.whole(due))
	}
	holds, err := f.d.Holds("acme")
	require.NoError(t, err)
	assert.Len(t, holds, 1)
	require.NoError(t, f.after(3*day))
	assert.Equal(t, nowhere, f.whole(due))
	assert.Equal(t, everywhere, f.whole(held))
}

func TestAWipedCopyIsNotTrustedWhileAnotherIsAway(t *testing.T) {
	f := setup(t, false, "eu", "us", "ap")
	restore := f.cut(2)
	job := f.job(0)
	restore()
	f.wipe(0)
	restore = f.cut(1)
	require.Error(t, f.after(roundEvery))
	restore()
	require.NoError(t, f.after(roundEvery))
	assert.Equal(t, everywhere, f.whole(job))
	unmarked, _ := f.inspect()
	assert.Empty(t, unmarked)
}

func TestOnlyACopyWithNoMarkIsSurveyed(t *testing.T) {
	f := setup(t, true, "eu", "us", "ap")
	job := f.job(30)
	log := filepath.Join(f.dirs[1], job.Tenant, job.ID, events.BlobOf([]byte(job.ID)).Digest[len("sha256:"):])
	require.NoError(t, os.Remove(log))
	require.NoError(t, os.WriteFile(log, []byte("rot"), 0o600))

	f.keeper = &keeper{Service: f.Service, d: f.d} // as after a restart
	require.NoError(t, f.after(day))
	assert.Equal(t, []bool{true, false, true}, f.whole(job), "no round visits a job that has no note")
	require.NoError(t, os.RemoveAll(filepath.Join(f.dirs[1], marks)))
	require.NoError(t, f.after(roundEvery))
	assert.Equal(t, everywhere, f.whole(job))
}

func TestEvidenceGoesAfterItsDateUnlessItIsHeld(t *testing.T) {
	f := setup(t, true, "eu", "us", "ap")
	forever, week, held, noted := f.job(0), f.job(7), f.job(7), f.job(30)
	require.NoError(t, f.decide(held, events.EvidenceHeld, "admin", "a dispute"))
	for _, job := range []events.Ref{forever, noted} {
		require.NoError(t, noteDue(f.d, job, f.now), "a note is only a hint")
	}

	require.NoError(t, f.after(7*day-time.Second))
	assert.Equal(t, everywhere, f.whole(week))
	restore := f.cut(2)
	require.Error(t, f.after(2*day))
	restore()
	assert.Equal(t, everywhere, f.whole(week), "nothing expires while a copy is away")

	require.NoError(t, f.after(roundEvery))
	left, err := f.d.Job(week).Names("")
	require.NoError(t, err)
	assert.Equal(t, []string{"custody.json"}, left)
	require.ErrorContains(t, f.decide(week, events.EvidenceHeld, "admin", "too late"), "expired")
	for _, job := range []events.Ref{forever, held, noted} {
		assert.Equal(t, everywhere, f.whole(job))
	}

	require.NoError(t, f.decide(held, events.EvidenceReleased, "admin", ""))
	require.NoError(t, f.after(choreEvery))
	assert.Equal(t, nowhere, f.whole(held))
	require.NoError(t, f.after(1000*day))
	assert.Equal(t, nowhere, f.whole(noted))
	assert.Equal(t, everywhere, f.whole(forever))
}

func TestNothingGoesUnlessTheOperatorSaysSo(t *testing.T) {
	f := setup(t, false, "eu")
	job := f.job(1)
	require.NoError(t, f.after(1000*day))
	assert.Equal(t, []bool{true}, f.whole(job))
	f.d.Expires = true
	require.NoError(t, f.after(choreEvery))
	assert.Equal(t, []bool{false}, f.whole(job))
}

func TestADamagedReceiptIsPassedOver(t *testing.T) {
	f := setup(t, false, "eu", "us")
	job := f.job(0)
	genuine, err := f.d.Receipt(job)
	require.NoError(t, err)
	path := filepath.Join(f.dirs[0], job.Tenant, job.ID, receipt.ReceiptFile)
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.WriteFile(path, []byte("rot"), 0o600))
	found, err := f.d.Receipt(job)
	require.NoError(t, err)
	assert.Equal(t, genuine, found)
}

func TestHoldsAreRecorded(t *testing.T) {
	f := setup(t, true, "eu", "us", "ap")
	job := f.job(1)
	f.cut(1)
	require.ErrorContains(t, f.decide(job, events.EvidenceReleased, "admin", ""), "not held")
	for range 2 {
		require.NoError(t, f.decide(job, events.EvidenceHeld, "admin", "a dispute"))
	}
	require.ErrorContains(t, f.decide(job, events.EvidenceHeld, "counsel", "an audit"), "already held, by admin")
	require.ErrorContains(t, f.decide(job, events.EvidenceExpired, "admin", ""), "can be held or released")
	hold := events.Custody{Job: job.ID, Event: events.EvidenceHeld, By: "admin", Time: f.now.UTC(), Reason: "a dispute"}
	inForce, err := f.inForce(job)
	require.NoError(t, err)
	assert.Equal(t, hold, inForce)
	for tenant, want := range map[string][]events.Custody{"acme": {hold}, "other": nil} {
		holds, err := f.d.Holds(tenant)
		require.NoError(t, err)
		assert.Equal(t, want, holds)
	}

	stale, err := f.d.Custody(job)
	require.NoError(t, err)
	require.NoError(t, f.decide(job, events.EvidenceReleased, "counsel", ""))
	won, err := stale.Add(events.Custody{Event: events.EvidenceExpired})
	require.NoError(t, err)
	assert.False(t, won, "a decision on an old record loses")
	custody, err := f.d.Custody(job)
	require.NoError(t, err)
	assert.Equal(t, []events.Custody{hold, {Job: job.ID, Event: events.EvidenceReleased, By: "counsel", Time: f.now.UTC()}}, custody.Records)
	holds, err := f.d.Holds("acme")
	require.NoError(t, err)
	assert.Empty(t, holds)
}

func TestAJobThatEndedWhileExpiryWasOffExpires(t *testing.T) {
	f := setup(t, true, "eu")
	f.d.Tended, f.d.Expires = false, false // as the data directory is then
	forever := f.job(0)
	assert.NoDirExists(t, filepath.Join(f.dirs[0], dueNotes))
	job := f.job(1)
	f.d.Tended, f.d.Expires = true, true
	require.NoError(t, f.after(3*day))
	assert.Equal(t, []bool{false}, f.whole(job))
	assert.Equal(t, []bool{true}, f.whole(forever))
}

func TestACopyCountsOnlyWithTheFilesInHand(t *testing.T) {
	f := setup(t, false, "eu", "us", "ap")
	job := f.job(0)
	stored, err := f.d.Job(job).Copies()[0].PutBytes([]byte("left by a try that failed"))
	require.NoError(t, err)
	restore := f.cut(0)
	require.ErrorContains(t, secure(f.d, job, time.Time{}, stored.Digest), "0 of the 2 regions")
	restore()
	require.NoError(t, secure(f.d, job, time.Time{}, stored.Digest))
}
