//go:build !linux || !(amd64 || arm64)

package native

import (
	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// New is never reached on this system, where there is no Machine.
func New(*local.Machine) sandbox.Driver { return nil }

// Init does nothing on this system.
func Init() {}
