package view

import (
	"fmt"
	"io"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
)

// Images prints a table of the imported images, and of those in each executor's cache.
func Images(w io.Writer, images events.Images) error {
	table := newTable(w, "IMAGE", "DIGEST", "PLATFORM", "SIZE", "WHERE", "WHEN")
	for _, i := range images.Imported {
		where := "imported"
		if i.Image.Store != "" {
			where += " into " + i.Image.Store
		}
		table.row(i.Image.Reference, shortDigest(i.Image.Digest), strings.Join(i.Image.Platforms, ","), Bytes(i.Size), where, When(i.Time))
	}
	for _, cache := range images.Caches {
		for _, i := range cache.Images {
			used := "last used " + When(i.LastUsed)
			if i.InUse {
				used = "in use"
			}
			table.row(strings.Join(i.References, ","), shortDigest(i.Digest), i.Platform, Bytes(i.Size), "cached on "+cache.Executor, used)
		}
	}
	return table.Flush()
}

func shortDigest(digest string) string { return fmt.Sprintf("%.19s", digest) }

// Pulls returns a function that shows the pulls of several executors as one: that which has furthest to go.
func (s *Screen) Pulls() func(events.Pulling) {
	show, going := s.Pulling(), map[string]*events.Pull{}
	return func(news events.Pulling) {
		going[news.Executor] = news.Progress
		for _, other := range going {
			if news.Progress == nil || other != nil && other.Bytes < news.Progress.Bytes {
				return
			}
		}
		show(*news.Progress)
	}
}

// Pulled says how a pull ended on each executor.
func (s *Screen) Pulled(name string, ends []events.Pulling) {
	for _, end := range ends {
		if i := end.Cached; i != nil {
			s.Say(Green, "✓ %s has %s, %s (%s)", end.Executor, name, i.Digest, Bytes(i.Size))
		} else if end.Failure != nil {
			s.Say(Red, "✗ %s: %s", end.Executor, end.Failure.Message)
		}
	}
}

// Pruned lists what the executors dropped.
func (s *Screen) Pruned(dropped []events.Cache) {
	var freed int64
	for _, cache := range dropped {
		for _, i := range cache.Images {
			s.Say(Plain, "%s dropped %s %s", cache.Executor, strings.Join(i.References, ", "), shortDigest(i.Digest))
			freed += i.Size
		}
	}
	if freed == 0 {
		s.Say(Plain, "no cache held an image to drop")
		return
	}
	s.Say(Plain, "dropped %s in all", Bytes(freed))
}
