//go:build tools

// Package bench measures the built binary beside its peers. Each benchmark takes its own samples, so run
// them with -benchtime 1x, as `make bench` does.
package bench

import (
	"flag"
	"testing"
	"time"

	"github.com/triplane-run/triplane/e2e/harness"
)

var shrink = flag.Int("shrink", 1, "divide the benchmarks' sizes and lengths by this, to try them out")

// patience bounds the wait for one job, since -timeout does not hold for benchmarks.
const patience = 5 * time.Minute

func TestMain(m *testing.M) { harness.Main(m) }
