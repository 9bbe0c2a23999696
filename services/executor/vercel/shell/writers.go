package shell

import (
	"bytes"
	"errors"
	"io"
	"os"
)

// lines hands on each whole line that is written to it.
type lines struct {
	each func(line []byte) error
	rest []byte
}

func (l *lines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		l.rest = append(l.rest, piece...)
		if len(l.rest) > longestLine {
			return 0, errors.New("the sandbox sent a line that is too long")
		}
		if line, whole := bytes.CutSuffix(l.rest, []byte("\n")); whole {
			l.rest = l.rest[:0]
			if err := l.each(line); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = 1 << 10
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-kept):]
	return len(p), nil
}

// spooled returns a file with no name that holds what fill wrote, at its start.
func spooled(fill func(io.Writer) error) (*os.File, error) {
	file, err := os.CreateTemp("", "triplane-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		err = fill(file)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
