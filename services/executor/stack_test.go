package executor

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/workspace"
)

// tardy is a store that takes an hour to fail.
type tardy struct{ blob.Backend }

func (tardy) Open(string) (io.ReadCloser, error) {
	time.Sleep(time.Hour)
	return nil, errors.New("cut off")
}

func TestASourceThatTakesTooLongIsRefusedByItsOwnLimit(t *testing.T) {
	bases, err := workspace.NewCache(t.TempDir())
	require.NoError(t, err)
	source := &contract.Source{Pack: events.BlobOf([]byte("pack")).Digest, Commit: strings.Repeat("1", 40)}
	synctest.Test(t, func(t *testing.T) {
		a := &assignment{
			Executor: &Executor{Options: Options{Config: &config.Config{}}, bases: bases}, ctx: t.Context(),
			submission: &events.Submission{Job: contract.Job{Source: source}}, files: blob.New("", blob.Place{Backend: tardy{}}),
		}
		var refusal *workspace.Failure
		require.ErrorAs(t, a.fetchBase(&work.Order{}), &refusal)
		assert.Equal(t, workspace.SourceTooLarge, refusal.Reason)
		assert.Contains(t, refusal.Message, "30m")
	})
}
