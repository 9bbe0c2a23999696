package shell

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// stream decodes one of a command's streams, and divides it at the mark.
type stream struct {
	mark []byte
	// to takes what comes before the mark.
	to func([]byte)
	// held may be the start of the mark. Once marked is set, it is what has come after.
	held   []byte
	marked bool
	// noise is what the scripts said for themselves.
	noise *tail
}

func (s *stream) line(text []byte) {
	data, err := base64.StdEncoding.AppendDecode(s.held, text)
	switch {
	case err != nil:
		_, _ = s.noise.Write(text)
		return
	case s.marked:
		s.held = data[:min(len(data), longestStatus)]
		return
	}
	before, after, marked := bytes.Cut(data, s.mark)
	if s.marked = marked; !marked {
		cut := len(data) - min(len(data), len(s.mark)-1)
		for !bytes.HasPrefix(s.mark, data[cut:]) {
			cut++
		}
		before, after = data[:cut], data[cut:]
	}
	if len(before) > 0 {
		s.to(before)
	}
	s.held = bytes.Clone(after[:min(len(after), longestStatus)])
}

const longestStatus = 200

// output reads what the scripts' `run` prints.
type output struct {
	stdout, stderr stream
	noise          tail
	// first is stdout up to the line that says that the command has started. early is stderr until then.
	first   []byte
	early   []byte
	started bool
}

// leader is a command that has started.
type leader struct {
	pid      int
	terminal string
}

var startLine = lazy.Regexp(`^started ([1-9][0-9]{0,8}) (/dev/pts/[0-9]+)?\r?\n`)

// newOutput calls began before it writes anything.
func newOutput(mark string, stdout, stderr func([]byte), began func(leader)) *output {
	o := &output{}
	o.stdout = stream{mark: []byte(mark), noise: &o.noise, to: func(p []byte) {
		if !o.started {
			o.first = append(o.first, p...)
			match := startLine().FindSubmatch(o.first)
			if match == nil {
				o.first = o.first[:min(len(o.first), longestStatus)]
				return
			}
			pid, _ := strconv.Atoi(string(match[1])) // it has matched
			began(leader{pid: pid, terminal: string(match[2])})
			o.started, p = true, o.first[len(match[0]):]
			stderr(o.early)
		}
		stdout(p)
	}}
	o.stderr = stream{mark: []byte(mark), noise: &o.noise, to: func(p []byte) {
		// The streams keep no order between them, so this may be the command's own, and ahead of that line.
		const mostEarly = 64 << 20
		if o.started {
			stderr(p)
		} else if len(o.early) < mostEarly {
			o.early = append(o.early, p...)
		}
	}}
	return o
}

// writers take the machine's text, and fail with errHeard once it holds the command's end.
func (o *output) writers() (stdout, stderr io.Writer) {
	into := func(s *stream) io.Writer {
		return &lines{each: func(line []byte) error {
			if s.line(line); o.stderr.marked && o.stdout.marked && bytes.Contains(o.stdout.held, []byte("\n")) {
				return errHeard
			}
			return nil
		}}
	}
	return into(&o.stdout), into(&o.stderr)
}

// complaint is whatever may explain why a command did not start, or has no end.
func (o *output) complaint() string {
	var all tail
	_, _ = all.Write(slices.Concat(o.noise, o.early))
	return strings.TrimSpace(string(all))
}

// result reads the last line: the exit code, three spans of processor time, and flags.
func (o *output) result() (result sandbox.Result, expired bool, err error) {
	line, _, _ := strings.Cut(string(o.stdout.held), "\n")
	words := strings.Fields(line)
	if len(words) < 4 {
		return result, false, fmt.Errorf("the command ended with the words %q", line)
	}
	result.ExitCode, err = strconv.Atoi(words[0])
	for _, word := range words[1:4] {
		span, problem := time.ParseDuration(word)
		result.CPU, err = result.CPU+min(max(span, 0), math.MaxInt64/3), errors.Join(err, problem)
	}
	// The machine counts every process's deaths together, so only a command that was killed is blamed for one.
	result.OutOfMemory, result.OutOfDisk = result.ExitCode == exitKilled && slices.Contains(words, "memory"), slices.Contains(words, "disk")
	return result, slices.Contains(words, "expired"), err
}
