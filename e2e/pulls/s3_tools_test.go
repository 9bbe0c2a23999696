//go:build tools

package pulls

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/blob/s3/s3test"
)

func TestToolAnExecutorBorrowsAnImportFromS3(t *testing.T) {
	t.Parallel()
	blobs, w := s3test.Start(t).Bucket(t), harness.New(t)
	w.Configure("credentials: {s3: {from_env: BLOBS}}\nstores: {blobs: {default: {s3: " + s3test.YAML(blobs) + "}}}")
	w.Serve("nats")
	w.Setenv("BLOBS", s3test.Secret)
	for _, service := range []string{"intake", "scheduler", "evidence", "cleanup"} {
		w.Serve(service)
	}
	w.Setenv("BLOBS", "")
	w.Serve("executor")

	name := importEcho(t, w)
	assert.Contains(t, w.Run("image", "pull", name).Exits(1).Stdout, "the first job that uses it")
	assert.Equal(t, "said\n", w.Run("run", "--image", name, "--", "echo", "said").OK())
}
