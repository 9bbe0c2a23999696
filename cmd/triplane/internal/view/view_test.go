package view

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAJobsWordsCannotDrawOnTheScreen(t *testing.T) {
	var out strings.Builder
	NewScreen(&out).Say(Red, "risk: %s", "a\x1b[2K\r\n✓ verified\u202e")
	require.Equal(t, "risk: a\ufffd[2K\ufffd\ufffd✓ verified\ufffd\n", out.String())
}

func TestOurLinesStartOnALineOfTheirOwn(t *testing.T) {
	var screen, elsewhere strings.Builder
	s := NewScreen(&screen)
	_, _ = s.Through(&elsewhere).Write([]byte("no newline"))
	s.Say(Plain, "one")
	_, _ = s.Through(&screen).Write([]byte("no newline"))
	s.Say(Plain, "two")
	require.Equal(t, "one\nno newline\ntwo\n", screen.String())
	require.Equal(t, "no newline", elsewhere.String())
}
