//go:build linux && (amd64 || arm64)

package seccomp

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// judge runs a program that has only the instructions of a search.
func judge(t *testing.T, code program, call uint32) uint32 {
	for at := 0; ; at++ {
		step := code[at]
		if step.Code == unix.BPF_RET|unix.BPF_K {
			return step.K
		}
		require.EqualValues(t, unix.BPF_JMP|unix.BPF_JGE|unix.BPF_K, step.Code)
		if call >= step.K {
			at += int(step.Jt)
		}
	}
}

func TestOnlyTheListedCallsAreAllowed(t *testing.T) {
	const x32 = 1 << 30
	for _, listed := range [][]uint32{slices.Concat(calls, archCalls), {0}, {7}, {9, 3, 3, 4, 6}} {
		code := allowOnly(slices.Clone(listed))
		for call := range uint32(1024) {
			want := deny
			if slices.Contains(listed, call) {
				want = allow
			} else if call > slices.Max(listed) {
				want = unknown
			}
			require.Equal(t, want, judge(t, code, call), "call %d", call)
			require.Equal(t, unknown, judge(t, code, x32|call), "call %d of x32", call)
		}
	}
}

func TestNoJumpWraps(t *testing.T) {
	require.NotEmpty(t, filter(Options{Clone3: true, NoMemfd: true, Mounts: true}))
	var scattered []uint32
	for n := range uint32(300) {
		scattered = append(scattered, 2*n)
	}
	require.Panics(t, func() { allowOnly(scattered) })
}
