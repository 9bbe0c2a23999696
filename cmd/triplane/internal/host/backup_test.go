package host

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/work"
)

func TestAServiceThatListensIsRunningWhetherOrNotItAnswers(t *testing.T) {
	b := bustest.Start(t).Connect()
	require.NoError(t, bus.Serve(b, work.AliveSubject("intake"), func(struct{}) struct{} { return struct{}{} }))
	_, err := b.Conn.SubscribeSync(work.AliveSubject("scheduler"))
	require.NoError(t, err)

	require.ErrorContains(t, checkStopped(t.Context(), b, "intake"), "intake is running")
	require.ErrorContains(t, checkStopped(t.Context(), b, "scheduler"), "scheduler is running")
	require.NoError(t, checkStopped(t.Context(), b, "cleanup"))
}
