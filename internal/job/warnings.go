package job

import (
	"fmt"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
)

// Overruns lists the limits that commands ran into without failing for it, which nothing else would show.
func (j Job) Overruns() []events.Risk {
	var risks []events.Risk
	for _, run := range j.Runs {
		if cut := run.Stdout.Cut + run.Stderr.Cut; cut > 0 {
			message := fmt.Sprintf("%d bytes of the output of %s were over log_size, and are not kept", cut, run.Name)
			risks = append(risks, events.Risk{Code: "output_cut", Message: message})
		}
		if len(run.Reached) > 0 && run.Failure == nil {
			message := fmt.Sprintf("%s succeeded, but ran into its limit on %s, so a part of it may not have", run.Name, strings.Join(run.Reached, " and "))
			risks = append(risks, events.Risk{Code: "limit_reached", Message: message})
		}
	}
	return risks
}

func (j Job) warnings() []string {
	var warnings []string
	if j.Attempt != nil {
		warnings = append(warnings, j.Attempt.Gaps...)
	}
	for _, overrun := range j.Overruns() {
		warnings = append(warnings, overrun.Message)
	}
	if n := j.commands.rolledBack; n > 0 {
		warnings = append(warnings, fmt.Sprintf("an executor was lost, and with it the changes of commands that had ended (%d)", n))
	}
	warnings = slices.Concat(warnings, j.driveWarnings(), j.cacheWarnings())
	if j.Cleanup != nil {
		warnings = append(warnings, j.Cleanup.Unconfirmed...)
	}
	return warnings
}

func (j Job) driveWarnings() (warnings []string) {
	skipped := func(s events.LeftOut, what, drive string) {
		if s.Count > 0 {
			warnings = append(warnings, fmt.Sprintf("the drive %s: %s (%d): %s", drive, what, s.Count, strings.Join(s.First, "; ")))
		}
	}
	for _, d := range j.Drives() {
		skipped(d.Skipped, "objects were left out", d.Name)
	}
	for _, d := range j.SavedDrives() {
		skipped(d.Skipped, "links were not written back", d.Name)
		if d.Withheld {
			warnings = append(warnings, fmt.Sprintf("the drive %s was not written back, since the job did not succeed", d.Name))
		}
		if d.Problem != "" {
			warnings = append(warnings, d.NotSaved().Message)
		}
	}
	return warnings
}

func (j Job) cacheWarnings() (warnings []string) {
	for _, run := range j.Runs {
		if run.Cache != nil && run.Cache.Unfit != "" {
			warnings = append(warnings, fmt.Sprintf("setup is not cached, because of %s: %s", run.Name, run.Cache.Unfit))
		}
	}
	return warnings
}
