//go:build !linux || !(amd64 || arm64)

package gvisor

import (
	"errors"

	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// New fails on this system.
func New(*local.Machine, Options) (sandbox.Driver, error) {
	return nil, errors.New("gVisor needs Linux on amd64 or arm64")
}

// Init does nothing on this system.
func Init() {}
