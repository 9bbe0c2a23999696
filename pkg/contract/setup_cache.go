package contract

import (
	"time"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// SetupCache lets a job start from what the same setup left in an earlier job of the tenant.
type SetupCache struct {
	// Files are globs, relative to /workspace, of the only files of the source that setup sees.
	Files []string `json:"files,omitempty"`
	// WithoutInputs names inputs that setup is not given, so that jobs which differ in them share a result.
	WithoutInputs []string `json:"without_inputs,omitempty"`
	// ExpireAfter is how long a result is used, from when it was made. The default is 7d, or the policy's bound.
	ExpireAfter Duration `json:"expire_after,omitempty"`
}

// DefaultSetupExpiry is the ExpireAfter of a job that gives none.
const DefaultSetupExpiry = Duration(7 * day)

func (c *checker) setupCache(s *SetupCache) {
	if s == nil {
		return
	}
	each(c, "setup_cache.files", &s.Files, c.fileGlob)
	each(c, "setup_cache.without_inputs", &s.WithoutInputs, c.name)
	setting(c, "setup_cache.expire_after", s.ExpireAfter, Duration(time.Second), maxDuration)
}

// cacheCompleteness is for a job that has all that its registered contract carries.
func (c *checker) cacheCompleteness(j Job) {
	if j.SetupCache == nil {
		return
	}
	switch {
	case len(j.Setup) == 0:
		c.report("setup_cache", "the job has no setup to cache", "remove it, or move the commands that prepare the workspace under setup")
	case j.Contract.Execution.Persistent:
		c.report("setup_cache", "a persistent sandbox starts from its own files", "remove it, and move what should run once under sandbox.on_create")
	case j.Contract.Execution.WritesDrives():
		c.report("setup_cache", "setup could write to a drive, which a job that skips it would not", "remove it, or mount the drives with mode: read")
	case j.Source == nil && len(j.SetupCache.Files) > 0:
		c.report("setup_cache.files", "the job has no source in which to find them", "remove them: the job's own files are always part of the key")
	}
	for i, name := range j.SetupCache.WithoutInputs {
		if _, given := j.Input[name]; !given {
			c.report(strictyaml.Index("setup_cache.without_inputs", i), "the job has no input "+quote(name), "name one of its inputs")
		}
	}
}
