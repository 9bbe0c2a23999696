package spool

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAReaderFollowsEveryByte(t *testing.T) {
	dir := t.TempDir()
	s := New(dir, 1<<20)
	followed := make(chan string)
	go func() {
		var all []byte
		for over := false; !over; {
			var data []byte
			data, over = s.Read(t.Context(), int64(len(all)), 7)
			all = append(all, data...)
		}
		followed <- string(all)
	}()
	for range 500 {
		_, _ = s.Write([]byte("a\x00\xff\r\n"))
	}
	_, cut, err := s.Close()
	require.NoError(t, err)
	require.Zero(t, cut)
	require.Equal(t, strings.Repeat("a\x00\xff\r\n", 500), <-followed)

	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, files, "a spool's file has no name")
}

func TestTheLimitCutsWithAMark(t *testing.T) {
	for written, want := range map[string]string{
		"":        "",
		"12345":   "12345",
		"1234567": "12345\n[triplane: output cut: 2 more bytes were over the log_size limit of 5B]\n",
	} {
		s := New(t.TempDir(), 5)
		for i := range len(written) {
			n, err := s.Write([]byte{written[i]})
			require.NoError(t, err)
			require.Equal(t, 1, n)
		}
		kept, _, err := s.Close()
		require.NoError(t, err)
		got, err := io.ReadAll(kept)
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
}

func TestAReaderThatGivesUpIsNotToldItIsOver(t *testing.T) {
	s := New(t.TempDir(), 5)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, over := s.Read(ctx, 0, 1)
	require.False(t, over)
	s.Discard()
	_, over = s.Read(ctx, 0, 1)
	require.True(t, over)
}

func TestAFailedWriteIsToldOnClose(t *testing.T) {
	s := New(t.TempDir()+"/missing", 5)
	_, err := s.Write([]byte("x"))
	require.NoError(t, err)
	_, _, err = s.Close()
	require.ErrorIs(t, err, os.ErrNotExist)
}
