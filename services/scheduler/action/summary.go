package action

import (
	"fmt"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// summary is the body of a pull request. What a job wrote goes in a code block, where it can neither
// mention a person, close an issue, nor pass for our own words.
func summary(run receipt.Run, digest string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "Triplane made this change in the job `%s`. Its sealed evidence is `%s`.\n\n", run.Job.ID, digest)
	fmt.Fprintf(&b, "Files changed: %d, +%d -%d, on %s.\n", run.Diff.Files, run.Diff.Added, run.Diff.Removed, run.Inputs.Base.Commit)

	var checks, blocked, risks []string
	for _, c := range run.Commands {
		switch {
		case c.Stage != events.StageCheck:
		case c.Failure == nil:
			checks = append(checks, fmt.Sprintf("passed %s, try %d", c.Name, c.Try))
		default:
			checks = append(checks, fmt.Sprintf("FAILED %s, try %d: %s", c.Name, c.Try, c.Failure.Message))
		}
	}
	for _, denial := range run.Blocked {
		blocked = append(blocked, fmt.Sprintf("%s, in %s (%s)", denial.Host, denial.Step, denial.Reason))
	}
	for _, risk := range run.Risks {
		if risk.SelfReported {
			risk.Message = "self-reported: " + risk.Message
		}
		risks = append(risks, risk.Message)
	}
	section(&b, "Checks", checks)
	section(&b, "Denied network attempts", blocked)
	section(&b, "Risks", risks)
	fmt.Fprintf(&b, "\nGet the evidence with `triplane evidence export %s DIR`, and check it with `triplane verify`.\n", run.Job.ID)
	return b.String()
}

// section keeps the body well under GitHub's 65,536 characters.
func section(b *strings.Builder, heading string, lines []string) {
	const most = 30
	if more := len(lines) - most; more > 0 {
		lines = append(lines[:most], fmt.Sprintf("and %d more", more))
	}
	fmt.Fprintf(b, "\n### %s\n\n", heading)
	if len(lines) == 0 {
		b.WriteString("None.\n")
	}
	for _, line := range lines {
		fmt.Fprintf(b, "    %.300s\n", oneLine(line))
	}
}
