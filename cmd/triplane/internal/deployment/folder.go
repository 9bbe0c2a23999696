package deployment

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/triplane-run/triplane/internal/pack"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	private fs.FileMode = 0o600
	public  fs.FileMode = 0o644

	memoryFile = "init.json"
)

// memory is what one run leaves for the next.
type memory struct {
	Plan
	// Digests has, for each config file, those of the forms in which init wrote it.
	Digests map[string][]string `json:"digests"`
}

// folder is a deployment's folder, held against other runs.
type folder struct {
	memory
	dir           string
	lock          *os.File
	wrote, edited []string
}

func open(dir string) (*folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f := &folder{dir: dir, memory: memory{Digests: map[string][]string{}}, wrote: []string{}, edited: []string{}}
	if f.lock, err = os.Open(dir); err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(f.lock.Fd()), syscall.LOCK_EX); err == nil {
		err = f.recall()
	}
	// A folder inside a checkout must not be committed with its secrets, nor have them packed into a job's source.
	for _, sub := range []string{"secrets", "tenants", "nats"} {
		if err == nil {
			err = errors.Join(f.replace(sub+"/.gitignore", []byte("*\n"), public), f.replace(sub+"/"+pack.PrivateMarker, nil, public))
		}
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *folder) close() { f.lock.Close() }

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) recall() error {
	text, err := os.ReadFile(f.path(memoryFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = checkFormat(text)
	}
	if err == nil {
		err = json.Unmarshal(text, &f.memory)
	}
	if err == nil {
		err = f.check()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.path(memoryFile), err)
	}
	return nil
}

// checkFormat keeps this release from writing its own accounts over a later one's. The first format has no number.
func checkFormat(memory []byte) error {
	var head struct{ Format int }
	if json.Unmarshal(memory, &head) == nil && head.Format > 1 {
		return fmt.Errorf("it was %w: it has the format %d, and this release reads 1: upgrade triplane", events.ErrNewer, head.Format)
	}
	return nil
}

func (f *folder) remember() error {
	text, err := json.MarshalIndent(f.memory, "", "  ")
	if err != nil {
		return err
	}
	return f.replace(memoryFile, append(text, '\n'), public)
}

// secret returns a file, which it makes if there is none.
func (f *folder) secret(name string, create func() ([]byte, error)) ([]byte, error) {
	data, err := os.ReadFile(f.path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	if data, err = create(); err != nil {
		return nil, err
	}
	return data, f.put(name, data, private)
}

func (f *folder) damaged(name string, cause error) error {
	return fmt.Errorf("%s is damaged (%w): restore it, or remove it to have a new one made", f.path(name), cause)
}

// offer writes a config file, unless that was edited.
func (f *folder) offer(name string, mode fs.FileMode, render func(*bytes.Buffer) error) error {
	var text bytes.Buffer
	if err := render(&text); err != nil {
		return err
	}
	present, err := os.ReadFile(f.path(name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err == nil && !slices.Contains(f.Digests[name], events.BlobOf(present).Digest) {
		f.edited = append(f.edited, name)
		return nil
	}
	// The digest is noted first, so that a run which is cut short leaves no file that looks edited.
	if digest := events.BlobOf(text.Bytes()).Digest; !slices.Contains(f.Digests[name], digest) {
		f.Digests[name] = append(f.Digests[name], digest)
	}
	if err := f.remember(); err != nil {
		return err
	}
	return f.put(name, text.Bytes(), mode)
}

// put writes a file, and notes that if it is news.
func (f *folder) put(name string, data []byte, mode fs.FileMode) error {
	if present, err := os.ReadFile(f.path(name)); err == nil && bytes.Equal(present, data) {
		return nil
	}
	f.wrote = append(f.wrote, name)
	return f.replace(name, data, mode)
}

// replace writes in one step, so that a running server never reads half of a file.
func (f *folder) replace(name string, data []byte, mode fs.FileMode) error {
	target := f.path(name)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(target), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), target)
}
