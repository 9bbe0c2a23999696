package sandbox

import (
	"errors"
	"fmt"
	"strings"

	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/events"
)

// Needs fails with ErrUnenforceable, and the reason, if a driver lacks a feature.
func Needs(p placement.Profile, feature events.Feature) error {
	if p.Has(feature) {
		return nil
	}
	return fmt.Errorf("%s %w on the %s driver: %s", feature, ErrUnenforceable, p.Driver, p.Missing[feature])
}

// Check refuses a spec that is incomplete, or asks for what a profile does not offer.
func (spec Spec) Check(p placement.Profile) error {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
	if spec.Name == "" || len(spec.Name) > 200 || strings.Trim(spec.Name, alphabet) != "" {
		return fmt.Errorf("the sandbox name %q must be 1 to 200 letters, digits and hyphens", spec.Name)
	}
	if spec.HeldUntil == nil {
		return errors.New("a sandbox needs a lease")
	}
	r := spec.Resources
	for resource, set := range map[string]bool{"cpu": r.CPU > 0, "memory": r.Memory > 0, "processes": r.Processes > 0, "disk": r.Disk > 0} {
		switch reason, gap := p.Gaps[resource]; {
		case set && gap:
			return fmt.Errorf("cannot limit %s: %s", resource, reason)
		case !set && !gap:
			return fmt.Errorf("a sandbox needs a limit on %s", resource)
		}
	}
	for feature, used := range map[events.Feature]bool{events.FeatureCommands: len(spec.Commands) > 0, events.FeatureOCIImages: spec.Image != nil} {
		if err := Needs(p, feature); used && err != nil {
			return err
		}
	}
	return nil
}
