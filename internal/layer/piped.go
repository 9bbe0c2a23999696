package layer

import (
	"io"
	"path"
	"strings"
)

// Piped returns a layer that fill writes anew each time it is read.
func Piped(fill func(io.Writer) error) Layer {
	return func() (io.ReadCloser, error) {
		r, w := io.Pipe()
		go func() { w.CloseWithError(fill(w)) }()
		return r, nil
	}
}

// Filter returns the entries that keep, which may also change them, says true of.
func (l Layer) Filter(keep func(*Entry) bool) Layer {
	return Piped(func(to io.Writer) error {
		w := NewWriter(to)
		err := l.Walk(func(e Entry, content io.Reader) error {
			if !keep(&e) {
				return nil
			}
			return w.Add(e, content)
		})
		if err != nil {
			return err
		}
		return w.Close()
	})
}

// Moved returns what the layer has beneath one folder, as if it were beneath another. It leaves out every
// other entry, those of the folder and its parents too.
func (l Layer) Moved(from, to string) Layer {
	from = strings.TrimSuffix(from, "/") + "/"
	return l.Filter(func(e *Entry) bool {
		name, beneath := strings.CutPrefix(e.Path, from)
		e.Path = path.Join(to, name)
		return beneath
	})
}
