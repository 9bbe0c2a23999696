package main

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func (c *cli) approve() *cobra.Command {
	command := &cobra.Command{
		Use:   "approve ID",
		Short: "Approve a waiting job's sealed evidence",
		Long: `Show what a job waits with, and approve exactly that evidence. On a terminal it asks first.
With --digest it approves only the evidence that you reviewed earlier, and does not ask.`,
		Example: `  triplane approve $id
  triplane approve $id --digest $digest -m 'read the diff'`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Reviews),
	}
	comment := commentFlag(command)
	digest := command.Flags().String("digest", "", "the evidence_digest that you reviewed")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		status, err := api.Status(ctx, args[0])
		if err != nil {
			return err
		}
		if *digest != "" && !strings.HasPrefix(*digest, "sha256:") {
			*digest = "sha256:" + *digest
		}
		review := events.Review{Digest: cmp.Or(*digest, status.EvidenceDigest), Turn: turnOf(status), Comment: *comment}
		// In any other case the server refuses, and says why.
		if status.WaitingFor == events.ForApproval && review.Digest == status.EvidenceDigest {
			if err := c.showReview(ctx, api, status); err != nil {
				return err
			}
			if *digest == "" && !c.json && !c.screen.Confirm(os.Stdin, "Approve?") {
				return exitFailed
			}
		}
		return c.answer(api.Approve(ctx, args[0], review))
	})
	return command
}

// turnOf binds an answer to the wait that was seen, in case somebody else answers it first.
func turnOf(status events.Status) int { return cmp.Or(status.Wait, &events.Wait{}).Turn }

// showReview shows the sealed statement itself, so that what is read is what is approved.
func (c *cli) showReview(ctx context.Context, api *client.Client, status events.Status) error {
	envelope, err := readEvidence(ctx, api, status.ID, receipt.RunFile)
	if err != nil {
		return err
	}
	if events.BlobOf(envelope).Digest != status.EvidenceDigest {
		return events.Refuse(events.StaleEvidence, "the job has new evidence: look at it again")
	}
	run, err := receipt.Peek[receipt.Run](envelope)
	if err == nil {
		c.screen.Review(status, run.Predicate)
	}
	return err
}
