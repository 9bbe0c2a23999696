package evidence

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/holds"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func TestEachEndHasItsOwnReceipt(t *testing.T) {
	f := setup(t, false, "eu", "us", "ap")
	j := f.sealed(f.ran(0))
	digests := map[events.State]string{}
	for _, state := range []events.State{events.Succeeded, events.Failed} {
		digests[state] = f.endedAs(j, state)
		_, err := RotateKey(f.KeyFile, nil)
		require.NoError(t, err)
		assert.Equal(t, digests[state], f.endedAs(j, state), "another try adds none")
	}
	f.wipe(0)
	require.NoError(t, f.after(roundEvery))

	mended := &stores.Destination{Top: f.d.Top.Copies()[0]}
	for state, digest := range digests {
		envelope, err := mended.ReceiptWith(j.Ref, digest)
		require.NoError(t, err)
		last, err := receipt.Peek[receipt.Receipt](envelope)
		require.NoError(t, err)
		assert.Equal(t, state, last.Predicate.Outcome.State)
	}
	latest, err := mended.Receipt(j.Ref)
	require.NoError(t, err)
	assert.Equal(t, digests[events.Failed], events.BlobOf(latest).Digest)
}

func TestRunsAreKeptForTheLongestOfTheirTerms(t *testing.T) {
	f := setup(t, true, "eu")
	twice := func(first, second int) events.Ref { return f.ended(f.sealed(f.ranAs(f.job(first), second))) }
	dated, forever := []events.Ref{twice(1, 30), twice(30, 1)}, []events.Ref{twice(0, 1), twice(1, 0)}
	require.NoError(t, f.after(3*day))
	for _, job := range dated {
		assert.Equal(t, []bool{true}, f.whole(job))
	}
	require.NoError(t, f.after(30*day))
	for i := range dated {
		left, err := f.d.Receipts(dated[i])
		require.NoError(t, err)
		assert.Empty(t, left)
		assert.Equal(t, []bool{true}, f.whole(forever[i]))
	}
}

func TestAnEarlierRunsDateDoesNotTakeALaterSeal(t *testing.T) {
	f := setup(t, true, "eu", "us", "ap")
	ref := f.job(1)
	stale, err := f.d.Custody(ref)
	require.NoError(t, err)
	f.live = f.sealed(f.ranAs(ref, 1))
	won, err := stale.Add(events.Custody{Event: events.EvidenceExpired})
	require.NoError(t, err)
	assert.False(t, won, "an expiry that was decided before the seal")
	require.NoError(t, f.after(3*day))
	f.ended(f.live)
	assert.Equal(t, everywhere, f.whole(ref))

	f.live = job.Job{}
	require.NoError(t, f.after(3*day))
	require.Equal(t, nowhere, f.whole(ref))
	f.ended(f.sealed(f.ranAs(ref, 1)))
	assert.Equal(t, everywhere, f.whole(ref), "a run after the expiry")

	require.NoError(t, f.after(3*day))
	require.Equal(t, nowhere, f.whole(ref))
	_, err = f.change(holds.Change{Job: ref, Destination: vault, Record: events.Custody{Event: events.EvidenceHeld}, Unfinished: true}, f.now)
	require.NoError(t, err)
	f.ended(f.sealed(f.ranAs(ref, 1)))
	require.NoError(t, f.after(3*day))
	assert.Equal(t, everywhere, f.whole(ref), "a hold from before the seal")
}
