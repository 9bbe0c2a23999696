//go:build linux

package standin

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/e2e/vercel/standin/firewall"
)

// settings are what a create, a fork and an update can all give. What is nil stays as it was.
type settings struct {
	Persistent *bool  `json:"persistent"`
	Timeout    *int64 `json:"timeout"`
	Resources  *struct {
		VCPUs  int `json:"vcpus"`
		Memory int `json:"memory"`
	} `json:"resources"`
	Ports              *[]int             `json:"ports"`
	NetworkPolicy      *firewall.Policy   `json:"networkPolicy"`
	NetworkID          *string            `json:"networkId"`
	Tags               *map[string]string `json:"tags"`
	Region             *string            `json:"region"`
	FailoverRegions    *[]string          `json:"failoverRegions"`
	Mounts             *map[string]mount  `json:"mounts"`
	SnapshotExpiration *int64             `json:"snapshotExpiration"`
	KeepLastSnapshots  *retention         `json:"keepLastSnapshots"`
	ExpiryLeadTime     *int64             `json:"expiryNotificationLeadTime"`
}

type mount struct {
	Drive string `json:"drive"`
	Mode  string `json:"mode,omitempty"`
}

type retention struct {
	Count         int    `json:"count"`
	Expiration    *int64 `json:"expiration,omitempty"`
	DeleteEvicted *bool  `json:"deleteEvicted,omitempty"`
}

func set[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// apply returns a sandbox with the settings, if the plan allows the result.
func (in settings) apply(box sandbox, plan Plan) (sandbox, error) {
	set(&box.Persistent, in.Persistent)
	set(&box.Timeout, in.Timeout)
	set(&box.ports, in.Ports)
	set(&box.NetworkPolicy, in.NetworkPolicy)
	set(&box.NetworkID, in.NetworkID)
	set(&box.Tags, in.Tags)
	set(&box.Region, in.Region)
	set(&box.FailoverRegions, in.FailoverRegions)
	set(&box.Mounts, in.Mounts)
	set(&box.ExpiryLeadTime, in.ExpiryLeadTime)
	box.SnapshotExpiration = cmp.Or(in.SnapshotExpiration, box.SnapshotExpiration)
	box.KeepLastSnapshots = cmp.Or(in.KeepLastSnapshots, box.KeepLastSnapshots)
	if r := in.Resources; r != nil {
		box.VCPUs, box.Memory = r.VCPUs, cmp.Or(r.Memory, r.VCPUs*memoryPerVCPU)
	}
	if len(box.FailoverRegions) > 0 && !plan.Failover {
		return box, refuse(http.StatusPaymentRequired, "payment_required", "Failover regions need a paid plan")
	}
	if err := cmp.Or(box.checkSize(plan), box.checkLists(), box.checkMounts()); err != nil {
		return box, badRequest("Invalid request: %v", err)
	}
	return box, nil
}

func (box sandbox) checkSize(plan Plan) error {
	switch keep := box.KeepLastSnapshots; {
	case box.Timeout < second || box.Timeout > plan.LongestRun.Milliseconds():
		return fmt.Errorf("`timeout` must be from 1000 to %d on the %s plan", plan.LongestRun.Milliseconds(), plan.Name)
	case box.VCPUs < 1 || box.VCPUs > plan.VCPUs || box.VCPUs > 1 && box.VCPUs%2 != 0:
		return fmt.Errorf("`resources.vcpus` must be 1 or even, and at most %d on the %s plan", plan.VCPUs, plan.Name)
	case box.Memory != box.VCPUs*memoryPerVCPU:
		return fmt.Errorf("`resources.memory` must be %d for each vCPU", memoryPerVCPU)
	case box.SnapshotExpiration != nil && *box.SnapshotExpiration < 0:
		return errors.New("`snapshotExpiration` cannot be negative")
	case keep != nil && (keep.Count < 1 || keep.Count > 10):
		return errors.New("`keepLastSnapshots.count` must be from 1 to 10")
	case box.ExpiryLeadTime != 0 && (box.ExpiryLeadTime < minute || box.ExpiryLeadTime > hour):
		return errors.New("`expiryNotificationLeadTime` must be from a minute to an hour")
	}
	return nil
}

func (box sandbox) checkLists() error {
	switch {
	case len(box.ports) > mostPorts || slices.ContainsFunc(box.ports, func(port int) bool { return port < 1 || port > 65535 }):
		return fmt.Errorf("`ports` takes at most %d ports", mostPorts)
	case len(box.Tags) > mostTags:
		return fmt.Errorf("`tags` takes at most %d", mostTags)
	case slices.Contains(box.FailoverRegions, box.Region):
		return errors.New("`failoverRegions` must not hold the main region")
	}
	for _, region := range append([]string{box.Region}, box.FailoverRegions...) {
		if !slices.Contains(regions, region) {
			return fmt.Errorf("%q is not a region", region)
		}
	}
	return nil
}

func (box sandbox) checkMounts() error {
	if len(box.Mounts) > mostMounts {
		return fmt.Errorf("`mounts` takes at most %d", mostMounts)
	}
	for place, m := range box.Mounts {
		if !path.IsAbs(place) || path.Clean(place) != place || place == "/" {
			return fmt.Errorf("the mount path %q must be absolute and clean", place)
		}
		if m.Mode != "" && m.Mode != "read-write" && m.Mode != readOnly {
			return fmt.Errorf("%q is not a mode of a mount", m.Mode)
		}
		for other := range maps.Keys(box.Mounts) {
			if strings.HasPrefix(other, place+"/") {
				return fmt.Errorf("the mount paths %s and %s overlap", place, other)
			}
		}
	}
	return nil
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)

func checkName(name string) error {
	if !validName.MatchString(name) {
		return badRequest("Invalid request: `name` must match %s", validName)
	}
	return nil
}

// pin returns an image with its digest, which here is that of its name.
func (s *Server) pin(image string) (string, error) {
	repo, version := image, ":latest"
	if i := strings.IndexAny(image, ":@"); i >= 0 {
		repo, version = image[:i], image[i:]
	}
	switch _, digest, pinned := strings.Cut(version, "@"); {
	case !strings.HasPrefix(repo, "vercel/sandbox/") && !slices.Contains(s.options.Images, repo):
		return "", notFound("image", image)
	case pinned:
		return repo + "@" + digest, nil
	}
	return fmt.Sprintf("%s@sha256:%x", repo, sha256.Sum256([]byte(repo+version))), nil
}
