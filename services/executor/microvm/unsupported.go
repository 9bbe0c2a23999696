//go:build !linux || !amd64

package microvm

import (
	"fmt"
	"runtime"

	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// New fails on this system.
func New(*local.Machine, Options) (sandbox.Driver, error) {
	return nil, fmt.Errorf("it needs Linux on amd64, and this is %s on %s: use an executor on such a machine", runtime.GOOS, runtime.GOARCH)
}

// Init does nothing on this system.
func Init() {}
