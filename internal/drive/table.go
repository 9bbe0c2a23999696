// Package drive keeps a tenant's drives: their records, who holds them, and their files.
package drive

import (
	"slices"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Bounds that keep a Table within one message.
const (
	MostDrives = 256
	mostClaims = 1000
)

// Table is one record of all a tenant's drives, so that a job takes all that it mounts or none, and no two
// jobs can each hold what the other waits for.
type Table struct {
	// Drives are in order of name.
	Drives []Record `json:"drives,omitempty"`
	// Claims are in order of arrival. One is granted when none before it is in its way, so that no stream of
	// readers keeps a writer waiting.
	Claims []Claim `json:"claims,omitempty"`
}

// Record is a drive, and where its files lie.
type Record struct {
	Drive events.Drive `json:"drive"`
	// Store names the blob store, and Content is a layer of all the files. A drive in S3 has no Content.
	Store   string      `json:"store,omitempty"`
	Content events.Blob `json:"content,omitzero"`
}

// Claim is a job's place in the queue for its drives, which it names.
type Claim struct {
	Job    string   `json:"job"`
	Reads  []string `json:"reads,omitempty"`
	Writes []string `json:"writes,omitempty"`
}

func claimOf(job string, mounts []contract.Drive) Claim {
	c := Claim{Job: job}
	for _, m := range mounts {
		if m.Writes() {
			c.Writes = append(c.Writes, m.Name)
		} else {
			c.Reads = append(c.Reads, m.Name)
		}
	}
	return c
}

func (c Claim) names(drive string) bool {
	return slices.Contains(c.Reads, drive) || slices.Contains(c.Writes, drive)
}

// contested returns a drive that the two cannot have together, if there is one.
func (c Claim) contested(other Claim) string {
	if i := slices.IndexFunc(c.Writes, other.names); i >= 0 {
		return c.Writes[i]
	}
	if i := slices.IndexFunc(other.Writes, c.names); i >= 0 {
		return other.Writes[i]
	}
	return ""
}

// Find returns nil if there is no such drive, or it has expired.
func (t *Table) Find(name string, now time.Time) *Record {
	for i := range t.Drives {
		if r := &t.Drives[i]; r.Drive.Name == name && !t.expired(*r, now) {
			return r
		}
	}
	return nil
}

// expired is never true of a drive that a job holds or waits for.
func (t *Table) expired(r Record, now time.Time) bool {
	return !r.Drive.ExpiresAt.IsZero() && !now.Before(r.Drive.ExpiresAt) && t.claimant(r.Drive.Name) == ""
}

func (t *Table) claimant(drive string) string {
	for _, c := range t.Claims {
		if c.names(drive) {
			return c.Job
		}
	}
	return ""
}

func (t *Table) place(job string) int {
	return slices.IndexFunc(t.Claims, func(c Claim) bool { return c.Job == job })
}

// obstacle returns the first claim that keeps the one at a place waiting, and the drive that both want.
func (t *Table) obstacle(place int) (job, drive string) {
	for _, earlier := range t.Claims[:place] {
		if drive := earlier.contested(t.Claims[place]); drive != "" {
			return earlier.Job, drive
		}
	}
	return "", ""
}

func (t *Table) holds(job string) bool {
	place := t.place(job)
	if place < 0 {
		return false
	}
	other, _ := t.obstacle(place)
	return other == ""
}

// release drops the claims of some jobs, and reports whether there were any.
func (t *Table) release(now time.Time, jobs ...string) bool {
	before := len(t.Claims)
	t.Claims = slices.DeleteFunc(t.Claims, func(c Claim) bool {
		gone := slices.Contains(jobs, c.Job)
		for i := range t.Drives {
			if gone && c.names(t.Drives[i].Drive.Name) {
				t.Drives[i].touch(now)
			}
		}
		return gone
	})
	return len(t.Claims) < before
}

func (r *Record) touch(now time.Time) {
	if r.Drive.LastUsed = now.UTC(); r.Drive.ExpireAfter > 0 {
		r.Drive.ExpiresAt = r.Drive.LastUsed.Add(time.Duration(r.Drive.ExpireAfter))
	}
}

// List returns the drives that have not expired, with the jobs that hold them.
func (t *Table) List(now time.Time) []events.Drive {
	granted := slices.DeleteFunc(slices.Clone(t.Claims), func(c Claim) bool { return !t.holds(c.Job) })
	drives := []events.Drive{}
	for _, r := range t.Drives {
		if t.expired(r, now) {
			continue
		}
		d := r.Drive
		for _, c := range granted {
			if slices.Contains(c.Writes, d.Name) {
				d.Writer = c.Job
			} else if c.names(d.Name) {
				d.Readers = append(d.Readers, c.Job)
			}
		}
		drives = append(drives, d)
	}
	return drives
}
