//go:build linux

package fdpass

import (
	"io"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func pair(t *testing.T) (from *os.File, to int) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	from = os.NewFile(uintptr(fds[0]), "sender")
	t.Cleanup(func() { from.Close(); unix.Close(fds[1]) })
	return from, fds[1]
}

func TestAllTheFilesAreKeptOrNone(t *testing.T) {
	// The kernel rounds the room for three up to four.
	for sent, refusal := range map[int]string{1: "wrong number", 2: "", 3: "", 4: "wrong number", 5: "not all"} {
		from, to := pair(t)
		var pipe [2]int
		require.NoError(t, unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK))
		require.NoError(t, Send(int(from.Fd()), slices.Repeat(pipe[1:], sent)...))
		unix.Close(pipe[1])

		files, err := Receive(to, 2, 3, 0)
		if refusal == "" {
			require.NoError(t, err)
			require.Len(t, files, sent)
		} else {
			require.ErrorContains(t, err, refusal)
			require.Empty(t, files)
		}
		for _, file := range files {
			flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFD, 0)
			require.NoError(t, err)
			assert.Equal(t, unix.FD_CLOEXEC, flags)
			file.Close()
		}
		_, err = unix.Read(pipe[0], make([]byte, 1))
		require.NoError(t, err, "of %d, a copy of the pipe's other end is still open", sent)
		unix.Close(pipe[0])
	}
}

func TestASenderThatSaysNothingIsToldFromOneThatHasGone(t *testing.T) {
	from, to := pair(t)
	_, err := Receive(to, 1, 1, unix.MSG_DONTWAIT)
	require.ErrorIs(t, err, unix.EAGAIN)
	from.Close()
	_, err = Receive(to, 1, 1, 0)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}
