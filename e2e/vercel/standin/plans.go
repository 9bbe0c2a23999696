//go:build linux

package standin

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// Plan is a team's limits.
type Plan struct {
	Name       string
	LongestRun time.Duration
	// VCPUs is for one VM, and Running counts the team's VMs.
	VCPUs, Running int
	// RequestsAMinute, NewVCPUsAMinute and DeletesASecond are rates over a sliding window.
	RequestsAMinute, NewVCPUsAMinute, DeletesASecond int
	Failover                                         bool
	// DriveSize is the default, in bytes.
	DriveSize int64
}

// Vercel's plans. The rate of new vCPUs is the one that a team has once it has ramped up.
var (
	Hobby      = Plan{"hobby", 45 * time.Minute, 4, 10, 1_000, 40, 20, false, 1 << 30}
	Pro        = Plan{"pro", 24 * time.Hour, 8, 10_000, 10_000, 5_000, 20, true, 1 << 40}
	Enterprise = Plan{"enterprise", 24 * time.Hour, 32, 10_000, 100_000, 5_000, 20, true, 1 << 40}
)

// What holds on every plan.
const (
	mostPorts, mostTags, mostMounts = 15, 5, 4
	memoryPerVCPU                   = 2048
	largestRequest                  = 1_000_000
	largestDrive                    = 16 << 40
	second, minute, hour            = 1000, 60 * second, 60 * minute
)

var regions = strings.Fields("arn1 bom1 cdg1 cle1 cpt1 dub1 fra1 gru1 hkg1 hnd1 iad1 icn1 kix1 lhr1 pdx1 sfo1 sin1 syd1 yul1")

// window holds the time of each recent use of a quota.
type window []int64

func (w *window) take(now int64, uses, limit int, span int64) error {
	first, _ := slices.BinarySearch(*w, now-span+1)
	*w = (*w)[first:]
	if len(*w)+uses <= limit {
		*w = append(*w, slices.Repeat([]int64{now}, uses)...)
		return nil
	}
	wait := span
	if len(*w) > 0 {
		wait -= now - (*w)[0]
	}
	return rateLimited(time.Duration(wait) * time.Millisecond)
}

func rateLimited(wait time.Duration) *refusal {
	r := refuse(http.StatusTooManyRequests, "rate_limited", "Too many requests")
	r.retryAfter = int((wait + time.Second - 1) / time.Second)
	return r
}
