package keeper

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/jobmark"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	// maxLayers is the longest list that a snapshot has, of setup and of work.
	maxLayers = 24
	// maxNew is how many layers a job's last snapshot adds to a list, before they are made one.
	maxNew = 3
	// These keep a sandbox's record within one message, whatever a guest names its files.
	maxSuspects = 3
	maxShown    = 120
)

// packer turns a job's checkpoints into the files of a snapshot.
type packer struct {
	to, from blob.Bucket
	// mounts are the drives' folders. What the job's own checkpoints have there is no part of a snapshot, and what
	// it inherited there was only hidden.
	mounts  []string
	own     []events.Blob
	scanner *redact.Redactor
	// known are files that need no second look.
	known []kept.File
	// last is set if the job takes no further snapshot.
	last bool
}

// layers stores a list, with its end squashed if it is too long.
func (p *packer) layers(list []events.Blob) (files []kept.File, err error) {
	if n := p.unsquashed(list); n < len(list) {
		end := openers(p.from, list[n:])
		for i, b := range list[n:] {
			if drives := p.drivesIn(b); len(drives) > 0 {
				end[i] = end[i].Filter(func(e *layer.Entry) bool { return !layer.WithinAny(e.Path, drives) })
			}
		}
		rest, err := squash(p.from, end, nil)
		if err != nil {
			return nil, err
		}
		list = slices.Concat(list[:n], rest)
	}
	for _, b := range list {
		f, err := p.layer(b)
		if err != nil {
			return nil, err
		}
		if f.Size > 0 {
			files = append(files, f)
		}
	}
	return files, nil
}

// unsquashed counts the first layers of a list that stay as they are. Squashing new ones stores nothing twice. One
// that is stored is written again only when the list is full, so a small change seldom costs a large layer.
func (p *packer) unsquashed(list []events.Blob) int {
	n := len(list)
	for p.last && n > 0 && p.find(list[n-1].Digest) < 0 {
		n--
	}
	switch {
	case len(list)-n > maxNew && n < maxLayers:
		return n
	case len(list) <= maxLayers:
		return len(list)
	}
	n = len(list)
	for above := int64(0); n > 0 && (n >= maxLayers/2 || list[n-1].Size <= above); above += list[n].Size {
		n--
	}
	return n
}

func (p *packer) find(digest string) int {
	return slices.IndexFunc(p.known, func(f kept.File) bool { return f.Digest == digest || f.From == digest })
}

// drivesIn returns the folders that are to be left out of a layer.
func (p *packer) drivesIn(b events.Blob) []string {
	if slices.Contains(p.own, b) {
		return p.mounts
	}
	return nil
}

// reuse returns a file that the last snapshot has too, once it is sure to be in the store.
func (p *packer) reuse(from blob.Bucket, digest string) (kept.File, bool, error) {
	i := p.find(digest)
	if i < 0 {
		return kept.File{}, false, nil
	}
	f := p.known[i]
	_, err := p.to.Stat(f.Digest)
	if blob.Lost(err) {
		err = p.to.Share(from, f.Digest)
	}
	return f, !blob.Lost(err), err
}

// layer stores one checkpoint, without all that belongs to its job alone. Most hold none of that, and are not written again.
func (p *packer) layer(b events.Blob) (kept.File, error) {
	if f, found, err := p.reuse(p.from, b.Digest); found {
		return f, err
	}
	f, marked, drives := kept.File{Blob: b}, false, p.drivesIn(b)
	err := opener(p.from, b).Walk(func(e layer.Entry, content io.Reader) (err error) {
		if layer.WithinAny(e.Path, drives) {
			marked = true
			return nil
		}
		erased := jobmark.Erase(content)
		f.Suspects, err = p.scan(f.Suspects, e.Path, erased)
		marked = marked || erased.Found() || erase(e) != e
		return err
	})
	if err != nil || !marked {
		return f, cmp.Or(err, p.to.Share(p.from, b.Digest))
	}
	// It goes by way of the job's bucket, since what a live job has is safe from the sweep.
	f.From = b.Digest
	f.Blob, err = p.from.Write(func(w io.Writer) error {
		out := layer.NewWriter(w)
		err := opener(p.from, b).Walk(func(e layer.Entry, content io.Reader) error {
			if layer.WithinAny(e.Path, drives) {
				return nil
			}
			return out.Add(erase(e), jobmark.Erase(content))
		})
		return cmp.Or(err, out.Close())
	})
	if err != nil {
		return f, err
	}
	return f, p.to.Share(p.from, f.Digest)
}

func erase(e layer.Entry) layer.Entry {
	e.Path, e.Target = jobmark.EraseText(e.Path), jobmark.EraseText(e.Target)
	return e
}

// uploads stores the files of a source, which a caller sent before the job had any placeholder.
func (p *packer) uploads(from blob.Bucket, source *contract.Source) (files []kept.File, _ error) {
	for _, digest := range kept.UploadsOf(source) {
		f, found, err := p.reuse(from, digest)
		if !found {
			if f.Blob, err = from.Stat(digest); err == nil && digest == source.Archive {
				f.Suspects, err = p.scanArchive(from, digest)
			}
			if err == nil {
				err = p.to.Share(from, digest)
			}
		}
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

func (p *packer) scanArchive(from blob.Bucket, digest string) (suspects []events.Suspect, _ error) {
	r, err := from.Open(digest)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if err == nil {
			suspects, err = p.scan(suspects, path.Join(contract.Workspace, header.Name), archive)
		}
		if errors.Is(err, io.EOF) {
			return suspects, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// scan reads a file to its end, and lists it if it holds something shaped like a secret.
func (p *packer) scan(suspects []events.Suspect, name string, content io.Reader) ([]events.Suspect, error) {
	found, err := p.scanner.Scan(content)
	if shapes := slices.Concat(found.Shapes, found.Patterns); len(shapes) > 0 {
		name = jobmark.EraseText(p.scanner.String(name))
		suspects = addSuspect(suspects, events.Suspect{Path: strings.ToValidUTF8(name[:min(len(name), maxShown)], "?"), Shapes: shapes})
	}
	return suspects, err
}

func addSuspect(list []events.Suspect, s events.Suspect) []events.Suspect {
	if len(list) == maxSuspects || slices.ContainsFunc(list, func(other events.Suspect) bool { return other.Path == s.Path }) {
		return list
	}
	return append(list, s)
}
