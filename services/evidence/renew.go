package evidence

import (
	"time"

	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

// renew comes before a seal. If a job of this id has ended before, it records that there is more to come. An
// expiry that was decided on the earlier evidence alone then loses to that record.
func renew(d *stores.Destination, job events.Ref, submitted time.Time) error {
	if _, ended, err := d.Ended(job); !ended || err != nil {
		return err
	}
	reason := "it had ended before, and ran again as submitted at " + submitted.UTC().Format(time.RFC3339Nano)
	return addRenewal(d, job, reason, func(last events.Custody) bool { return last.Event != events.EvidenceHeld && last.Reason != reason })
}

// reopen comes before anything else that an unfinished job adds to its evidence, which the record of an earlier
// run's expiry would have erased.
func reopen(d *stores.Destination, job events.Ref) error {
	return addRenewal(d, job, "it went on after its evidence had expired", func(last events.Custody) bool { return last.Event == events.EvidenceExpired })
}

func addRenewal(d *stores.Destination, job events.Ref, reason string, needed func(last events.Custody) bool) error {
	for {
		custody, err := d.Custody(job)
		if err != nil || !needed(custody.Last()) {
			return err
		}
		// An expiry that was cut short would leave half a bundle.
		if err := erase(d, job); err != nil {
			return err
		}
		if _, err := custody.Add(events.Custody{Job: job.ID, Event: events.EvidenceRenewed, Time: time.Now().UTC(), Reason: reason}); err != nil {
			return err
		}
	}
}
