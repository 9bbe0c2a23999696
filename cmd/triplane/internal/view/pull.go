package view

import (
	"fmt"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Pull says how far the pull of an image is.
func Pull(p events.Pull) string {
	if p.TotalBytes == 0 {
		return "pulling " + p.Reference
	}
	// The numbers come first, since a long name is cut at the edge of the terminal.
	return fmt.Sprintf("pulling %d%% of %s, layer %d of %d: %s", 100*p.Bytes/p.TotalBytes, Bytes(p.TotalBytes), max(p.Layer, 1), p.Layers, p.Reference)
}

// Bytes gives a size roughly.
func Bytes(n int64) string {
	switch size := contract.Size(n); {
	case size >= contract.GiB:
		return fmt.Sprintf("%.1fGiB", float64(size)/float64(contract.GiB))
	case size >= contract.MiB:
		return fmt.Sprintf("%.1fMiB", float64(size)/float64(contract.MiB))
	default:
		return fmt.Sprintf("%.1fKiB", float64(size)/float64(contract.KiB))
	}
}

// Pulling returns a function that shows one pull as it goes: in the live line or, where there is none, in a line
// now and then.
func (s *Screen) Pulling() func(events.Pull) {
	const every = 5 * time.Second
	var said time.Time
	return func(p events.Pull) {
		if said.IsZero() {
			s.Say(Dim, "triplane: pulling %s", p.Reference)
			s.Doing(Pull(p))
			said = time.Now()
		} else if !s.reword(Pull(p)) && time.Since(said) >= every {
			s.Say(Dim, "triplane: %s", Pull(p))
			said = time.Now()
		}
	}
}

// reword changes the live line, if there is one, and unlike Doing lets its clock run on.
func (s *Screen) reword(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.doing != "" {
		s.doing = text
	}
	return s.doing != ""
}
