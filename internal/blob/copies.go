package blob

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/triplane-run/triplane/pkg/events"
)

// Place is where one copy of a store lies.
type Place struct {
	Backend
	Region string
}

// Copies returns the bucket as each of its places has it.
func (b Bucket) Copies() []Bucket {
	copies := make([]Bucket, len(b.places))
	for i := range copies {
		copies[i] = b
		copies[i].places = b.places[i : i+1]
	}
	return copies
}

// each calls do for all places at once, and returns what came of each.
func (b Bucket) each(do func(int, Place) error) []error {
	if len(b.places) == 1 {
		return []error{do(0, b.places[0])}
	}
	errs := make([]error, len(b.places))
	var calls sync.WaitGroup
	for i, p := range b.places {
		calls.Go(func() { errs[i] = do(i, p) })
	}
	calls.Wait()
	return errs
}

// gather returns the answers of the places that have one, and why the others have none.
func gather[T any](b Bucket, ask func(Place) (T, error)) ([]T, error) {
	all := make([]T, len(b.places))
	errs := b.each(func(i int, p Place) (err error) {
		all[i], err = ask(p)
		return err
	})
	var answers []T
	for i, err := range errs {
		if err == nil {
			answers = append(answers, all[i])
		}
	}
	return answers, whyNone(errs)
}

// whyNone is Lost only if the file is lost in every copy, since one that is away may have it.
func whyNone(errs []error) error {
	if away := errors.Join(slices.DeleteFunc(slices.Clone(errs), Lost)...); away != nil {
		return away
	}
	return errors.Join(errs...)
}

// regions counts those in which any of some places lies.
func (b Bucket) regions(some func(place int) bool) int {
	seen := map[string]bool{}
	for i, p := range b.places {
		if some(i) {
			seen[p.Region] = true
		}
	}
	return len(seen)
}

// needed is how many regions must have a file, for it to outlast the loss of any one.
func (b Bucket) needed() int { return min(2, b.regions(func(int) bool { return true })) }

// Durable takes what came of a write in each copy, and returns nil if it reached enough regions.
func (b Bucket) Durable(errs []error) error {
	switch reached := b.regions(func(i int) bool { return errs[i] == nil }); {
	case reached >= b.needed():
		return nil
	case len(errs) == 1:
		return errs[0]
	default:
		return fmt.Errorf("the write reached %d of the %d regions that it needs: %s", reached, b.needed(), errors.Join(errs...).Error())
	}
}

// Has says of each copy why it does not have all of some files, which are given by digest or by name.
func (b Bucket) Has(files ...string) []error {
	return b.each(func(_ int, p Place) error {
		for _, file := range files {
			if file == Empty.Digest {
				continue
			}
			key, err := b.key(strings.TrimPrefix(file, digestPrefix))
			if err == nil {
				_, err = p.Stat(key)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// fetch returns a blob from the first copy in which it is whole.
func (b Bucket) fetch(key, digest string) (*Draft, error) {
	var errs []error
	for _, p := range b.places {
		d := b.spool()
		r, err := openVerifying(p, key, digest)
		if err == nil {
			_, err = io.Copy(d, r)
			r.Close()
		}
		if err == nil {
			return d, nil
		}
		d.discard()
		errs = append(errs, err)
	}
	return nil, whyNone(errs)
}

// Spread gives each copy the files that it lacks and another has, and returns what came of that in each.
// In the doubted copies it also reads the blobs that are there, and replaces those that are damaged.
func (b Bucket) Spread(doubted ...int) []error {
	if len(b.places) == 1 {
		return []error{nil}
	}
	copies, held := b.Copies(), make([][]string, len(b.places))
	errs := b.each(func(i int, _ Place) (err error) {
		held[i], err = copies[i].Names("")
		return err
	})
	all := slices.Concat(held...)
	slices.Sort(all)
	all = slices.Compact(all)
	return b.each(func(i int, p Place) error {
		for _, name := range all {
			if errs[i] != nil {
				break
			}
			if _, has := slices.BinarySearch(held[i], name); !has {
				errs[i] = b.restore(name, p.Create)
			} else if digest := digestPrefix + name; slices.Contains(doubted, i) && events.ValidDigest(digest) {
				if errs[i] = copies[i].Verify(digest); Lost(errs[i]) {
					errs[i] = b.restore(name, p.Replace)
				}
			}
		}
		return errs[i]
	})
}

// restore hands a file to a copy that needs it. One that is whole in no copy is past mending.
func (b Bucket) restore(name string, store func(string, *Draft) error) error {
	d := b.spool()
	defer d.discard()
	var err error
	if digest := digestPrefix + name; events.ValidDigest(digest) {
		err = b.Send(d, digest)
	} else {
		var data []byte
		if data, err = b.Named(name); err == nil {
			_, err = d.Write(data)
		}
	}
	if Lost(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return unlessTaken(store(path.Join(b.dir, name), d))
}

// Lock calls do with the folder of each copy that may have object lock, and returns what came of it in each.
func (b Bucket) Lock(do func(l Locker, dir string) error) []error {
	return b.each(func(_ int, p Place) error {
		if locker, ok := p.Backend.(Locker); ok {
			return do(locker, b.dir)
		}
		return nil
	})
}
