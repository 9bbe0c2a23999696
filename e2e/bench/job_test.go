//go:build tools

package bench

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// BenchmarkWholeJob times a job that runs `true`, from its submission until its receipt is stored.
func BenchmarkWholeJob(b *testing.B) {
	w := harness.New(b)
	w.Up()
	api := w.Client()
	compare(b, 200, contender{name: "triplane", run: func() { finish(b, api, trueJob()) }}, runc(b, w, "true"))
}

func trueJob() contract.Job {
	return contract.Job{Steps: []contract.Step{{Run: contract.Command{Args: []string{"true"}}}}}
}

// finish submits a job, and waits for its receipt.
func finish(b *testing.B, api *client.Client, job contract.Job) events.Status {
	status, err := api.Submit(b.Context(), job)
	require.NoError(b, err)
	status, err = api.Wait(b.Context(), status.ID)
	require.NoError(b, err)
	require.Equal(b, events.Succeeded, status.State, status.Message)
	require.NotEmpty(b, status.ReceiptDigest)
	return status
}
