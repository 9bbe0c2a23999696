//go:build !linux || !(amd64 || arm64)

package native

import (
	"fmt"
	"runtime"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Driver cannot be made on this system.
type Driver struct{ sandbox.Driver }

// New fails on this system.
func New(Options) (*Driver, error) {
	return nil, fmt.Errorf("the native sandbox needs Linux on amd64 or arm64, and this is %s on %s: "+
		"run Triplane in a Linux virtual machine, or name a server with --server", runtime.GOOS, runtime.GOARCH)
}

// Init does nothing on this system.
func Init() {}
