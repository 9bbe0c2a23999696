//go:build linux && (amd64 || arm64)

package seccomp

import (
	"slices"

	"golang.org/x/sys/unix"
)

// ForGVisor returns the filter that Install would, for a caller that installs it in another process. It also
// lets dmesg read gVisor's made-up log, which is how people tell that they are on that kernel. And it denies
// a child with no tracer, since its parent could become that, and let through what Tracing stops.
func ForGVisor(o Options) []unix.SockFilter {
	return slices.Concat(load(abi), when(nativeABI,
		load(number),
		when(unix.SYS_SYSLOG, verdict(allow)),
		when(unix.SYS_CLONE, load(low(0)), mask(unix.CLONE_UNTRACED), unless(0, verdict(deny))),
	), filter(o))
}

// Watch names a call to stop at. With a Flag, it stops only when the argument at Arg has that bit, and
// with a Value only when it is that.
type Watch struct{ Call, Arg, Flag, Value uint32 }

// Tracing returns a second filter, which stops a thread for its tracer at the given calls. What the first
// one denies stays denied.
func Tracing(watches []Watch) []unix.SockFilter {
	code := load(number)
	for _, w := range watches {
		var unflagged program
		if w.Flag != 0 {
			unflagged = slices.Concat(load(low(w.Arg)), mask(w.Flag), when(0, verdict(allow)))
		} else if w.Value != 0 {
			unflagged = slices.Concat(load(low(w.Arg)), unless(w.Value, verdict(allow)))
		}
		code = append(code, when(w.Call, unflagged, verdict(unix.SECCOMP_RET_TRACE))...)
	}
	return append(code, verdict(allow)...)
}
