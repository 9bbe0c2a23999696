//go:build !linux || !(amd64 || arm64)

package local

import (
	"context"
	"fmt"
	"runtime"

	"github.com/triplane-run/triplane/services/executor/images"
)

// Machine cannot be opened on this system.
type Machine struct{ Images *images.Cache }

// Open fails on this system.
func Open(Options) (*Machine, error) {
	return nil, fmt.Errorf("a local sandbox needs Linux on amd64 or arm64, and this is %s on %s: "+
		"run Triplane in a Linux virtual machine, give the config a pool with driver: vercel, or name a server with --server", runtime.GOOS, runtime.GOARCH)
}

// Sweep finds nothing on this system.
func Sweep(context.Context, string) error { return nil }

// Close has nothing to do on this system.
func (*Machine) Close() {}
