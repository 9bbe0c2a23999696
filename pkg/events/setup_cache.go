package events

import "time"

// CacheUse is on each setup command of a job that has setup_cache.
type CacheUse struct {
	// Files is a digest of the source's files that the command could see.
	Files string `json:"files"`
	// Hit is set if the command did not run, because its result came from the cache.
	Hit *CacheHit `json:"hit,omitempty"`
	// Unfit says why no other job may start from what the command left.
	Unfit string `json:"unfit,omitempty"`
}

// CacheHit says where a cached result came from.
type CacheHit struct {
	// Key is a digest of all that setup was given.
	Key string `json:"key"`
	// Job ran the command, at the time Made. Its evidence has the output and the network decisions.
	Job  string    `json:"job"`
	Made time.Time `json:"made"`
}

// Hit is nil for a command that ran.
func (r *Run) Hit() *CacheHit {
	if r.Cache == nil {
		return nil
	}
	return r.Cache.Hit
}
