package shell

import (
	"encoding/base64"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// say sends data as the scripts would, in pieces of a size, and returns the last write's error.
func say(w io.Writer, data string, size int) (err error) {
	for piece := range slices.Chunk([]byte(data), size) {
		for text := range slices.Chunk([]byte(base64.StdEncoding.EncodeToString(piece)+"\n"), 3) {
			if _, err = w.Write(text); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestOutputIsExactHoweverItIsCut(t *testing.T) {
	const mark, own = "\xffMARK", "a\x00\xff\xffMAR\xffMARk\nstarted 7 \n\xff"
	for size := 1; size < 90; size++ {
		var stdout, stderr []byte
		var began leader
		o := newOutput(mark, func(p []byte) { stdout = append(stdout, p...) }, func(p []byte) { stderr = append(stderr, p...) }, func(l leader) { began = l })
		out, errs := o.writers()
		require.NoError(t, say(errs, own+mark+"an orphan's", size), "stderr may come first")
		assert.Empty(t, stderr)
		err := say(out, "started 42 /dev/pts/3\r\n"+own+mark+"3 0m1.500s 0m0.250s 20ms disk\nan orphan's", size)
		require.ErrorIs(t, err, errHeard)
		assert.Equal(t, own, string(stdout))
		assert.Equal(t, own, string(stderr))
		assert.Equal(t, leader{42, "/dev/pts/3"}, began)
		result, expired, err := o.result()
		require.NoError(t, err)
		assert.False(t, expired)
		assert.Equal(t, sandbox.Result{ExitCode: 3, CPU: 1770 * time.Millisecond, OutOfDisk: true}, result)
	}
}

func TestOutputTrustsNothing(t *testing.T) {
	for _, first := range []string{"started 1; reboot \n", "started -1 \n", "started 2 /etc/passwd\n", "x\nstarted 2 \n"} {
		o := newOutput("!", func([]byte) { t.Error("output before a start") }, nil, func(leader) { t.Errorf("%q is no start", first) })
		out, _ := o.writers()
		require.NoError(t, say(out, first+"!0 0s\n", 100))
		_, _, err := o.result()
		require.Error(t, err)
	}
	out, _ := newOutput("!", nil, nil, nil).writers()
	_, err := io.WriteString(out, strings.Repeat("A", longestLine+1))
	assert.ErrorContains(t, err, "too long")
}

func TestARefusalIsKnownByItsLastCause(t *testing.T) {
	require.ErrorIs(t, refusalOf("mv: '/w/Permission denied': No space left on device (os error 28)"), sandbox.ErrTooLarge)
	assert.NoError(t, refusalOf("something else").Unwrap())
}

func TestQuotedWordsAreASCII(t *testing.T) {
	assert.Equal(t, `$'a\047\134\012\3771' $'' $'$(b)'`, quote("a'\\\n\xff1", "", "$(b)"))
}

// FuzzOutput wants a command's bytes back exactly, and no negative time from whatever words end them.
func FuzzOutput(f *testing.F) {
	const mark = "\xffMARK"
	f.Add("a\xffMAR\nstarted 7 \n", "3 0m1.500s 0m0.250s 20ms disk", uint8(3))
	f.Add("", "0 2562047h 2562047h 0s", uint8(200))
	f.Fuzz(func(t *testing.T, own, ending string, size uint8) {
		if strings.Contains(own, mark) {
			t.Skip("a real mark is random")
		}
		var stdout, stderr strings.Builder
		o := newOutput(mark, func(p []byte) { stdout.Write(p) }, func(p []byte) { stderr.Write(p) }, func(leader) {})
		out, errs := o.writers()
		require.NoError(t, say(errs, own+mark, int(size)+1))
		if err := say(out, "started 42 \n"+own+mark+ending+"\n", int(size)+1); len(ending) < longestStatus {
			require.ErrorIs(t, err, errHeard)
		}
		require.Equal(t, []string{own, own}, []string{stdout.String(), stderr.String()})
		result, _, _ := o.result()
		require.GreaterOrEqual(t, result.CPU, time.Duration(0))
	})
}
