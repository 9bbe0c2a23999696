// Package placement works out which executors may take a job, or why none may. It does no I/O and reads no clock.
package placement

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Needs is all of a job that decides which executors may take it.
type Needs struct {
	// Region, Failover, Within and Pools are the submission's.
	Region   string   `json:"region,omitempty"`
	Failover []string `json:"failover,omitempty"`
	Within   []string `json:"within,omitempty"`
	Pools    []string `json:"pools,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	Terms    Terms    `json:"terms"`
	// away is the region that the job has failed over to, if it has.
	away string
}

// NeedsOf returns a job's needs.
func NeedsOf(s *events.Submission) Needs {
	tags := slices.Compact(slices.Sorted(slices.Values(s.Job.Contract.Execution.Requires)))
	return Needs{Region: s.Region, Failover: s.Failover, Within: s.Within, Pools: s.Pools, Tags: tags, Terms: TermsOf(s)}
}

// After returns the needs of a job whose log has this failover, which may be none.
func (n Needs) After(failover *events.Failover) Needs {
	if n.away = ""; failover != nil {
		n.away = failover.To
	}
	return n
}

// Shared leaves out the paths and amounts, which a submitter can vary without end. Whoever suits a job suits these needs.
func (n Needs) Shared() Needs {
	n.Terms = n.Terms.shared()
	return n
}

// Key is the same for jobs whose shared needs are, and is safe in a subject. So the config bounds how many
// there are. Jobs that write where an image may lie have keys apart, so that they hold up no ordinary job.
func (n Needs) Key() string {
	unusual := slices.ContainsFunc(n.Terms.Filesystem.Write, func(path string) bool {
		return !strings.HasPrefix(path+"/", contract.Workspace+"/") && !strings.HasPrefix(path+"/", "/tmp/")
	})
	text, _ := json.Marshal(n.Shared()) // plain data, which intake has marshalled before
	sum := sha256.Sum256(strconv.AppendBool(text, unusual))
	return hex.EncodeToString(sum[:16])
}

// AtHomeIn reports whether the job runs in a region while nothing is down.
func (n Needs) AtHomeIn(region string) bool {
	return (n.Region == "" || n.Region == region) && n.allows(region)
}

// Takes reports whether the job may go to a pool. Those of a failover region need not be listed.
func (n Needs) Takes(pool, region string) bool {
	return len(n.Pools) == 0 || slices.Contains(n.Pools, pool) || slices.Contains(n.Failover, region)
}

func (n Needs) allows(region string) bool {
	return len(n.Within) == 0 || slices.Contains(n.Within, region)
}

// Lacking lists the tags that the job requires and that are not among those offered.
func (n Needs) Lacking(offered []string) []string {
	return slices.DeleteFunc(slices.Clone(n.Tags), func(tag string) bool { return slices.Contains(offered, tag) })
}
