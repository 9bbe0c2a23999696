//go:build linux && (amd64 || arm64)

package warden

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/seccomp"
)

// Old releases of gVisor, Debian 12's among them, refuse the flag AT_NO_AUTOMOUNT, which that same Debian's ls
// passes. It means nothing to a kernel with no automatic mounts, so the warden takes it off.

// statFlags maps each call that takes the flag to the argument that holds it.
var statFlags = map[uint32]int{unix.SYS_NEWFSTATAT: 3, unix.SYS_STATX: 2}

// brokenStats lists the calls to mend, which are none if this kernel takes the flag.
func brokenStats() (calls []seccomp.Watch) {
	if !errors.Is(unix.Fstatat(unix.AT_FDCWD, "/", &unix.Stat_t{}, unix.AT_NO_AUTOMOUNT), unix.EINVAL) {
		return nil
	}
	for number, arg := range statFlags {
		calls = append(calls, seccomp.Watch{Call: number, Arg: uint32(arg), Flag: unix.AT_NO_AUTOMOUNT})
	}
	return calls
}

func mendStat(call *registers) {
	if flags, isStat := statFlags[call.number()]; isStat {
		*call.arg(flags) &^= unix.AT_NO_AUTOMOUNT
	}
}
