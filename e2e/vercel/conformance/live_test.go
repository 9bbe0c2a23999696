//go:build tools && linux

package conformance_test

import (
	"cmp"
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
	"github.com/triplane-run/triplane/services/executor/vercel"
)

// TestLiveService is for `make test-vercel-live`. It makes some hundred sandboxes, which are billed, and stays within
// what the Hobby plan allows.
func TestLiveService(t *testing.T) {
	if os.Getenv("TRIPLANE_VERCEL_LIVE") != "yes" {
		t.Fatal("this test spends money at Vercel: set TRIPLANE_VERCEL_LIVE=yes to allow that")
	}
	account, err := vercelapi.Account{BaseURL: cmp.Or(os.Getenv("TRIPLANE_VERCEL_URL"), vercelapi.DefaultBaseURL)}.Complete(os.Getenv, ".")
	require.NoError(t, err)
	at := target{Account: account, Pause: 250 * time.Millisecond, Options: vercel.Options{
		Plan: vercelapi.Plans["hobby"], Runtime: os.Getenv("TRIPLANE_VERCEL_RUNTIME"), Grace: 20 * time.Second,
	}}
	require.NoError(t, at.client().Check(t.Context()))
	sandboxtest.Run(t, at.subject(t, sandboxtest.Remote{Pace: time.Second}, func(c *vercelapi.Client, name string) (remains []string) {
		found, err := c.Sandboxes(context.Background(), vercelapi.Filter{NamePrefix: name})
		assert.NoError(t, err)
		for _, sandbox := range found {
			remains = append(remains, sandbox.Name)
		}
		return remains
	}))
}
