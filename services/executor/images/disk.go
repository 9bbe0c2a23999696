package images

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/triplane-run/triplane/services/executor/images/unpack"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// An entry's folder holds its tree and its record. The record is written after all of the tree is on disk, and
// is gone from the disk before any of the tree is. So after any crash, a tree that has one is whole.
const (
	rootName   = "root"
	recordName = "image.json"
	// format changes when the same image would be unpacked differently.
	format   = 1
	platform = "linux/" + runtime.GOARCH
)

type record struct {
	key
	Recipe recipe            `json:"recipe"`
	Env    map[string]string `json:"env"`
	// Size is what the tree takes or, during its pull, may have taken so far.
	Size    int64            `json:"size"`
	Tenants map[string]usage `json:"tenants"`
}

// recipe is how a tree was made. One that was made otherwise is of no use.
type recipe struct {
	Format   int          `json:"format"`
	Platform string       `json:"platform"`
	Owner    unpack.Owner `json:"owner"`
}

type usage struct {
	// References are the latest few names that the tenant used, oldest first.
	References []string  `json:"references"`
	Last       time.Time `json:"last"`
}

func (c *Cache) recipe() recipe { return recipe{Format: format, Platform: platform, Owner: c.owner} }

func (c *Cache) newRecord(k key) record {
	return record{key: k, Recipe: c.recipe(), Tenants: map[string]usage{}}
}

// load reads the folder, the first time, and sweeps it of what an earlier process did not finish.
func (c *Cache) load() (err error) {
	if c.entries != nil {
		return nil
	}
	if c.dir, err = filepath.Abs(c.dir); err != nil {
		return err
	}
	found, err := os.ReadDir(c.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	c.entries = map[key]*entry{}
	for _, folder := range found {
		e := &entry{dir: filepath.Join(c.dir, folder.Name())}
		text, err := os.ReadFile(filepath.Join(e.dir, recordName))
		if err == nil && json.Unmarshal(text, &e.record) == nil && e.Recipe == c.recipe() && len(e.Tenants) > 0 && c.entries[e.key] == nil {
			c.entries[e.key] = e
		} else {
			c.drop(e)
		}
	}
	c.trim()
	return nil
}

func (e *entry) root() string { return filepath.Join(e.dir, rootName) }

// present is false for a tree that somebody removed by hand.
func (e *entry) present() bool {
	_, err := os.Lstat(e.root())
	return !errors.Is(err, fs.ErrNotExist)
}

func (e *entry) used() (last time.Time) {
	for _, u := range e.Tenants {
		if u.Last.After(last) {
			last = u.Last
		}
	}
	return last
}

// use notes that a tenant uses the tree. The time alone is not worth a write for every box.
func (e *entry) use(image *sandbox.Image) {
	const maxReferences, saveEvery = 16, time.Minute
	references := e.Tenants[image.Tenant].References
	known := slices.Contains(references, image.Reference)
	if !known {
		references = append(references[max(0, len(references)+1-maxReferences):], image.Reference)
	}
	e.Tenants[image.Tenant] = usage{References: references, Last: time.Now()}
	if !known || time.Since(e.saved) > saveEvery {
		_ = e.save() // at worst, the next process pulls the image again
	}
}

// save does not sync: a record that a power cut tears is not JSON, and costs only a pull.
func (e *entry) save() error {
	text, err := json.Marshal(e.record)
	if err != nil {
		return err
	}
	name := filepath.Join(e.dir, recordName)
	if err := os.WriteFile(name+".new", text, 0o600); err != nil {
		return err
	}
	e.saved = time.Now()
	return os.Rename(name+".new", name)
}

func remove(dir string) error {
	err := os.Remove(filepath.Join(dir, recordName))
	if err == nil {
		err = onFolder(dir, (*os.File).Sync)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(dir)
}

func onFolder(dir string, do func(*os.File) error) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return do(f)
}
