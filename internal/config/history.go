package config

import (
	"cmp"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
)

// History says where finished jobs are kept, and for how long. Ages count from a job's end.
type History struct {
	// KeepRecent is how many of each tenant's finished jobs stay in NATS. Older ones are archived in the blob
	// stores. The default is 1,000.
	KeepRecent int `json:"keep_recent"`
	// ArchiveAfter archives a job of this age even if it is one of those. The default is never.
	ArchiveAfter contract.Duration `json:"archive_after"`
	// ExpireAfter deletes the log and the status of a job of this age, and frees its idempotency key. Its
	// evidence stays. The default is never.
	ExpireAfter contract.Duration `json:"expire_after"`
}

// Recent is KeepRecent, or its default.
func (h History) Recent() int { return cmp.Or(h.KeepRecent, 1000) }

// ArchiveAge is the age at which any job is archived, or 0 for none. A job expires out of the archive, so
// it must be there in good time.
func (h History) ArchiveAge() time.Duration {
	age, latest := time.Duration(h.ArchiveAfter), time.Duration(h.ExpireAfter)/10*9
	if age == 0 || latest != 0 && latest < age {
		return latest
	}
	return age
}

func (c *checker) history() {
	if c.History.KeepRecent < 0 {
		c.report("history.keep_recent", "cannot be negative", "give the number of finished jobs to keep in NATS, or leave it out for 1000")
	}
	for field, age := range map[string]contract.Duration{"archive_after": c.History.ArchiveAfter, "expire_after": c.History.ExpireAfter} {
		if age != 0 && time.Duration(age) < time.Second {
			c.report("history."+field, "must be at least 1s", "leave it out for never")
		}
	}
}
