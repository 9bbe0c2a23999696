package report

import (
	"bytes"
	"crypto/sha256"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
	"github.com/triplane-run/triplane/pkg/summary"
)

// A report must open in a browser and pass through mail, so it holds only so much, and says what it leaves out.
const (
	patchRoom     = 4 << 20
	patchFileRoom = 256 << 10
	logsRoom      = 2 << 20
	logRoom       = 32 << 10
)

// maxRead bounds a file that is held whole. It is eight times the default diff_size.
const maxRead = 512 << 20

// send copies a file of the bundle, and reports whether it was there and as it was sealed.
func send(w io.Writer, bundle fs.FS, file summary.SealedFile) (bool, error) {
	if !regular(bundle, file.Name) {
		return false, nil
	}
	r, err := bundle.Open(file.Name)
	if err != nil {
		return false, err
	}
	defer r.Close()
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(w, sum), r)
	return events.Digest(sum.Sum(nil)) == file.Digest, err
}

// read returns nothing of a file that the bundle does not have as it was sealed.
func read(s *summary.Summary, bundle fs.FS, name string) ([]byte, error) {
	at := slices.IndexFunc(s.Evidence.Files, func(f summary.SealedFile) bool { return f.Name == name })
	if at < 0 {
		return nil, nil
	}
	if info, err := fs.Stat(bundle, name); err == nil && info.Size() > maxRead {
		return nil, events.Refuse(events.TooLarge, "%s holds %s, and a report is made of at most %s of a patch or a trace", name, size(info.Size()), size(maxRead))
	}
	var content bytes.Buffer
	if intact, err := send(&content, bundle, s.Evidence.Files[at]); !intact || err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

func regular(bundle fs.FS, name string) bool {
	info, err := fs.Lstat(bundle, name)
	return err == nil && info.Mode().IsRegular()
}

// patchFile is one file of the diff.
type patchFile struct {
	summary.ChangedFile
	Lines []patchLine
	// Omitted counts the lines for which there was no room.
	Omitted int
}

// patchLine has the Kind add, remove, hunk, note or same.
type patchLine struct{ Kind, Text string }

// readPatch gives no file any lines if the patch is withheld, or is not the one that was sealed.
func readPatch(s *summary.Summary, bundle fs.FS) ([]patchFile, error) {
	if s.Diff == nil {
		return nil, nil
	}
	files := make([]patchFile, len(s.Diff.Changes))
	for i, change := range s.Diff.Changes {
		files[i].ChangedFile = change
	}
	patch, err := read(s, bundle, receipt.PatchFile)
	if err != nil {
		return nil, err
	}
	// Each file has an equal share of what the smaller ones leave, so that no filler can push a change out of the report.
	sections := split(patch)
	order := make([]int, min(len(files), len(sections)))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return len(sections[a]) - len(sections[b]) })
	room := patchRoom
	for done, i := range order {
		room -= files[i].take(sections[i], min(patchFileRoom, room/(len(order)-done)))
	}
	return files, nil
}

// split cuts a patch into one section for each changed file. Git writes a file that became a link, or the reverse, as two
// under the same header.
func split(patch []byte) [][]byte {
	var (
		sections  [][]byte
		header    []byte
		start, at int
	)
	for line := range bytes.Lines(patch) {
		if bytes.HasPrefix(line, []byte("diff --git ")) && !bytes.Equal(line, header) {
			header, start, sections = line, at, append(sections, nil)
		}
		if at += len(line); header != nil {
			sections[len(sections)-1] = patch[start:at]
		}
	}
	return sections
}

// take keeps the lines of a section while there is room, and returns how much it used.
func (f *patchFile) take(section []byte, room int) (used int) {
	const markup = 24
	inHunk, inBinary := false, false
	for line := range bytes.Lines(section) {
		kind := "note"
		switch {
		case bytes.HasPrefix(line, []byte("diff --git ")):
			inHunk, inBinary = false, false
			continue
		case inBinary:
			continue
		case bytes.HasPrefix(line, []byte("@@")):
			inHunk, kind = true, "hunk"
		case inHunk:
			kind = kindOf(line[0])
		case bytes.HasPrefix(line, []byte("GIT binary patch")):
			inBinary = true
		case bytes.HasPrefix(line, []byte("index ")) || bytes.HasPrefix(line, []byte("--- ")) || bytes.HasPrefix(line, []byte("+++ ")):
			continue
		}
		if f.Omitted > 0 || used+len(line)+markup > room {
			f.Omitted++
			continue
		}
		used += len(line) + markup
		f.Lines = append(f.Lines, patchLine{Kind: kind, Text: strings.TrimSuffix(string(line), "\n")})
	}
	return used
}

func kindOf(mark byte) string {
	switch mark {
	case '+':
		return "add"
	case '-':
		return "remove"
	case '\\':
		return "note"
	default:
		return "same"
	}
}

// log is the end of one stream of a command.
type log struct {
	Name, Text    string
	Size, Omitted int64
}

// readLogs leaves out those that are empty, or are not as they were sealed.
func readLogs(s *summary.Summary, bundle fs.FS) ([]log, error) {
	files := slices.DeleteFunc(slices.Clone(s.Evidence.Files), func(f summary.SealedFile) bool {
		return !strings.HasPrefix(f.Name, "logs/") && !strings.HasPrefix(f.Name, receipt.CommandsDir)
	})
	colours := regexp.MustCompile("\x1b\\[[0-9;:]*m")
	var logs []log
	room := logsRoom
	for i, file := range files {
		end := &tail{room: min(logRoom, room/(len(files)-i))}
		intact, err := send(end, bundle, file)
		if err != nil {
			return nil, err
		}
		if room -= len(end.kept); intact && end.size > 0 {
			text := strings.ReplaceAll(string(colours.ReplaceAll(end.kept, nil)), "\r\n", "\n")
			logs = append(logs, log{Name: file.Name, Text: text, Size: end.size, Omitted: end.size - int64(len(end.kept))})
		}
	}
	return logs, nil
}

// tail keeps the last of what it is written.
type tail struct {
	room int
	kept []byte
	size int64
}

func (t *tail) Write(p []byte) (int, error) {
	t.size += int64(len(p))
	t.kept = append(t.kept, p...)
	t.kept = slices.Delete(t.kept, 0, max(len(t.kept)-t.room, 0))
	return len(p), nil
}
