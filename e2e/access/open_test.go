package access

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const takesCommands = "steps: [{open: true}]\n"

var takesInput = events.Exec{Run: contract.Command{Shell: "cat"}, Input: true}

// openJob gives one whose first command runs, and takes input.
func (s *stage) openJob(t *testing.T) target {
	if s.open.id == "" {
		s.open.id = s.ci.submit(t, takesCommands).ID
		_, err := s.ci.Start(t.Context(), s.open.id, "", takesInput)
		require.NoError(t, err)
	}
	return s.open
}

// ownOpenJob gives a new one, which holds no sandbox for longer than the test.
func (s *stage) ownOpenJob(t *testing.T) target {
	id := s.ci.submit(t, takesCommands).ID
	_, err := s.ci.Stop(t.Context(), id)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = s.ci.Cancel(context.WithoutCancel(t.Context()), id, events.Cancel{}) }) // it may have ended
	return target{id: id}
}

func TestWhoeverWorkedInAJobCannotApproveIt(t *testing.T) {
	t.Parallel()
	d := up(t, "tenants: {payments: {limits: {rate: 12/h, upload_size: 1KiB}}}\n"+lax)
	both := func(name string) caller { return d.holder(t, "payments", name, events.RoleSubmit, events.RoleReview) }
	author, helper, writer, bystander := both("author"), both("helper"), both("writer"), both("bystander")
	id := author.submit(t, "steps: [{open: true}, {approval: look}]").ID

	command, err := helper.Start(t.Context(), id, "mine", takesInput)
	require.NoError(t, err)
	requireRefused(t, bystander.Input(t.Context(), id, command.Number, []byte("theirs"), false), events.Forbidden, "")
	for range 20 {
		require.NoError(t, helper.Input(t.Context(), id, command.Number, []byte("x"), false), "typing does not use up the rate of submissions")
	}
	other, err := author.Exec(t.Context(), id, "mine", events.Exec{Run: contract.Command{Shell: "true"}}, client.Streams{})
	require.NoError(t, err)
	assert.NotEqual(t, command.Number, other.Number, "each caller has keys of their own")
	_, err = writer.WriteFile(t.Context(), id, "large", make([]byte, 2<<10), 0)
	requireRefused(t, err, events.TooLarge, "1KiB")
	_, err = writer.WriteFile(t.Context(), id, "small", []byte("x"), 0)
	require.NoError(t, err)
	_, err = bystander.Close(t.Context(), id)
	require.NoError(t, err)

	job := author.settled(t, id)
	for _, worker := range []caller{author, helper, writer} {
		requireRefused(t, worker.approve(t, job), events.Forbidden, "cannot approve")
	}
	require.NoError(t, bystander.approve(t, job))
}
