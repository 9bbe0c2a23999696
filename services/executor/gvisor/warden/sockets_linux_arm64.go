package warden

import "github.com/triplane-run/triplane/services/executor/local/seccomp"

// sockets mends nothing here, where a call's first argument cannot be read.
type sockets struct{}

func newSockets() sockets                 { return sockets{} }
func brokenSockets() []seccomp.Watch      { return nil }
func (sockets) mend(int, *registers) bool { return false }
func (sockets) restore(int) error         { return nil }
func (sockets) forget(int)                {}
