// Package e2e tests the built binary from outside, as its users meet it.
package e2e

import (
	"testing"

	"github.com/triplane-run/triplane/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
