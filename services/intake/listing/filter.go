package listing

import (
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/pkg/events"
)

// Filter chooses the jobs that meet all of its fields. The zero value chooses every job.
type Filter struct {
	State      events.State
	WaitingFor events.WaitKind
	// Open chooses the jobs that have an open step, and are neither closed nor final.
	Open      bool
	Name      string
	Submitter string
	Labels    map[string]string
	// Search has words that must each be part of the id, the name, the submitter or a label, in any case.
	Search []string
	// A job's last change must be at or after Since, and before Until.
	Since, Until time.Time
}

func (f Filter) admits(s events.Status) bool {
	if f.Open && (s.Open == nil || s.Open.Closed || s.State.Final()) {
		return false
	}
	for key, value := range f.Labels {
		if has, ok := s.Labels[key]; !ok || has != value {
			return false
		}
	}
	return unsetOr(f.State, s.State) && unsetOr(f.WaitingFor, s.WaitingFor) && unsetOr(f.Name, s.Name) &&
		unsetOr(f.Submitter, s.SubmittedBy) && !s.UpdatedAt.Before(f.Since) && f.early(s.UpdatedAt) && f.finds(s)
}

func (f Filter) finds(s events.Status) bool {
	if len(f.Search) == 0 {
		return true
	}
	parts := []string{s.ID, s.Name, s.SubmittedBy}
	for key, value := range s.Labels {
		parts = append(parts, key+"="+value)
	}
	text := strings.ToLower(strings.Join(parts, " "))
	return !slices.ContainsFunc(f.Search, func(word string) bool { return !strings.Contains(text, strings.ToLower(word)) })
}

func unsetOr[T ~string](wanted, is T) bool { return wanted == "" || wanted == is }

func (f Filter) early(t time.Time) bool { return f.Until.IsZero() || t.Before(f.Until) }

// admitsFinal reports whether any job that has ended could be chosen.
func (f Filter) admitsFinal() bool {
	return !f.Open && f.WaitingFor == "" && (f.State == "" || f.State.Final())
}

// admitsAny tells from the catalog whether a file is worth reading.
func (f Filter) admitsAny(p archive.Part) bool {
	return !p.Empty() && f.early(p.Oldest) && (f.State == "" || slices.Contains(p.States, f.State)) &&
		p.MayHave(archive.Traits{Name: f.Name, Submitter: f.Submitter, Labels: f.Labels})
}
