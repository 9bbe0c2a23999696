package workspace

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// cacheFormat is part of each key. It changes whenever a stored base would be built differently.
const cacheFormat = "2"

// What the folder of a stored base holds.
const (
	manifestFile = "manifest"
	layerFile    = "layer.tar"
	// listingFile holds a record for each file and folder of the layer, outside .git.
	listingFile = "listing"
	// repoDir holds the objects of the base's tree.
	repoDir = "repo"
	// rulesDir holds the base's .gitignore files, and nothing else of it.
	rulesDir = "rules"
	// unpackedDir is added once a driver asks for the layer as a folder.
	unpackedDir = "unpacked"
)

type manifest struct {
	Commit, Tree string
	HasRules     bool
	// Unpacked is the size of the workspace, and Stored that of the base in the cache.
	Unpacked, Stored int64
	Extent           sandbox.Extent
}

type record struct {
	Path    string
	Kind    layer.Kind
	Mode    fs.FileMode
	Size    int64
	ID      string
	Ignored bool
	Stored  span
}

// seal completes a base's folder. It is synced, so that no crash leaves a base that only looks whole.
func seal(dir string, m manifest, files *tree) error {
	var listing []record
	compare(nil, files.root, func(_, n *node) {
		listing = append(listing, record{n.Path, n.Kind, n.Mode, n.Size, n.id, n.ignored, n.stored})
	})
	err := encode(filepath.Join(dir, listingFile), listing)
	if err != nil {
		return err
	}
	if m.Stored, err = diskUsage(dir); err != nil {
		return err
	}
	if err := encode(filepath.Join(dir, manifestFile), m); err != nil {
		return err
	}
	return filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		return f.Sync()
	})
}

func readManifest(dir string) (*manifest, error) {
	var m manifest
	return &m, decode(filepath.Join(dir, manifestFile), &m)
}

// lazyTree returns a function that reads a stored base's tree, until it has once succeeded.
func lazyTree(dir string) func() (*tree, error) {
	var mu sync.Mutex
	var files *tree
	return func() (*tree, error) {
		mu.Lock()
		defer mu.Unlock()
		if files != nil {
			return files, nil
		}
		var listing []record
		if err := decode(filepath.Join(dir, listingFile), &listing); err != nil {
			return nil, err
		}
		files = newTree()
		for _, r := range listing {
			e := layer.Entry{Path: r.Path, Kind: r.Kind, Mode: r.Mode, Size: r.Size}
			files.put(&node{Entry: e, id: r.ID, ignored: r.Ignored, stored: r.Stored})
		}
		return files, nil
	}
}

func encode[T any](name string, value T) error {
	data, err := msgpack.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(name, data, 0o600)
}

func decode[T any](name string, value *T) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	return msgpack.Unmarshal(data, value)
}

func diskUsage(dir string) (total int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	return total, err
}
