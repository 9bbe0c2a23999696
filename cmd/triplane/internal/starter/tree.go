package starter

import (
	"cmp"
	"io"
	"io/fs"
	"strings"

	"github.com/triplane-run/triplane/internal/textfile"
)

// tree is a project's files. One that cannot be read counts as missing.
type tree struct{ fs.FS }

// among returns those of the names that are there.
func (t tree) among(names ...string) (present []string) {
	for _, name := range names {
		if _, err := fs.Stat(t.FS, name); err == nil {
			present = append(present, name)
		}
	}
	return present
}

func (t tree) has(names ...string) bool { return len(t.among(names...)) > 0 }

func (t tree) first(names ...string) string { return cmp.Or(t.among(names...)...) }

// maxRead is the most that is read of one file.
const maxRead = 4 << 20

// read joins the files' text.
func (t tree) read(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		if info, err := fs.Stat(t.FS, name); err != nil || !info.Mode().IsRegular() { // opening a pipe would block
			continue
		}
		if file, err := t.Open(name); err == nil {
			content, _ := io.ReadAll(io.LimitReader(file, maxRead))
			text.Write(textfile.Decode(content))
			file.Close()
		}
	}
	return text.String()
}

func (t tree) mentions(word string, names ...string) bool {
	return strings.Contains(t.read(names...), word)
}

func (t tree) glob(patterns ...string) (names []string) {
	for _, pattern := range patterns {
		found, _ := fs.Glob(t.FS, pattern) // the patterns are ours
		names = append(names, found...)
	}
	return names
}
