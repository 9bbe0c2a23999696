package stores

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// Destination is the layout of a store of sealed evidence. Only the evidence service writes to it.
type Destination struct {
	Name string
	Top  blob.Bucket
	// Tended says that there may be copies to repair, files to lock or evidence to remove. Expires allows the last.
	Tended, Expires bool
}

// Job is Set's Evidence, in this destination.
func (d *Destination) Job(job events.Ref) blob.Bucket { return d.Top.In(job.Tenant, job.ID) }

// Tenants lists those that have evidence here.
func (d *Destination) Tenants() ([]string, error) { return tenants(d.Top) }

// Jobs lists all of a tenant's that have evidence here, which may be very many.
func (d *Destination) Jobs(tenant string) ([]events.Ref, error) {
	return jobsIn(tenant, d.Top.In(tenant))
}

// Find returns the destination that has anything of a job, or nil if it is certain that none has.
func (s *Set) Find(job events.Ref) (*Destination, error) {
	var away error
	for _, d := range s.Destinations() {
		names, err := d.Job(job).Names("")
		if len(names) > 0 {
			return d, nil
		}
		away = errors.Join(away, err)
	}
	return nil, away
}

// KeySubject has an evidence service look at its key file, and publish a key that was rotated. It takes and
// answers nothing.
const KeySubject = "triplane.evidence.key"

// KeyLedger lists the public keys that have signed for the destination, as PEM. The last is the current one.
func (d *Destination) KeyLedger() Ledger { return Ledger{d.Top.In(".keys"), "signing.pub"} }

// Keys reads KeyLedger.
func (d *Destination) Keys() (receipt.Keys, error) {
	entries, _, err := d.KeyLedger().Read()
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	return receipt.ParseKeys(bytes.Join(entries, nil))
}

// Keys returns the public keys of all the destinations that can be reached, the current one first.
func (s *Set) Keys() (all receipt.Keys, err error) {
	for _, d := range s.Destinations() {
		keys, failure := d.Keys()
		for _, key := range slices.Backward(keys) {
			if !all.Has(key) {
				all = append(all, key)
			}
		}
		err = errors.Join(err, failure)
	}
	if len(all) > 0 {
		return all, nil
	}
	return nil, err
}

// CustodyFile starts the names of the records that lie beside a job's evidence, and outlast it.
const CustodyFile = "custody.json"

// Custody is all that was decided about a job's evidence, in order.
type Custody struct {
	Records []events.Custody
	ledger  Ledger
	next    int
}

// Custody returns a job's.
func (d *Destination) Custody(job events.Ref) (Custody, error) {
	c := Custody{ledger: Ledger{d.Job(job), CustodyFile}}
	entries, next, err := c.ledger.Read()
	c.Records, c.next = make([]events.Custody, len(entries)), next
	for i, entry := range entries {
		if failure := json.Unmarshal(entry, &c.Records[i]); failure != nil {
			return Custody{}, fmt.Errorf("a record of the custody of %s is damaged: %w", job.ID, failure)
		}
	}
	return c, err
}

// Last is the record in force, which is zero if there is none.
func (c Custody) Last() events.Custody {
	if len(c.Records) == 0 {
		return events.Custody{}
	}
	return c.Records[len(c.Records)-1]
}

// LastFile names the file of the record in force.
func (c Custody) LastFile() string { return c.ledger.name(c.next - 1) }

// Expired returns when the job's evidence was last removed, which is zero if it never was.
func (c Custody) Expired() time.Time {
	for _, record := range slices.Backward(c.Records) {
		if record.Event == events.EvidenceExpired {
			return record.Time
		}
	}
	return time.Time{}
}

// Add reports false if another record was added since c was read. So a hold and an expiry cannot both win.
func (c Custody) Add(record events.Custody) (bool, error) {
	entry, err := json.Marshal(record)
	if err != nil {
		return false, err
	}
	return c.ledger.Add(c.next, append(entry, '\n'))
}

// HoldNotes has a note for each hold on a tenant's evidence, whose name starts with the job's id and a dot.
// It may have more: only a job's Custody says whether it is held.
func (d *Destination) HoldNotes(tenant string) blob.Bucket { return d.Top.In(".held", tenant) }

// Holds lists those in force on a tenant's evidence.
func (d *Destination) Holds(tenant string) ([]events.Custody, error) {
	notes, err := d.HoldNotes(tenant).Names("")
	if err != nil {
		return nil, err
	}
	for i := range notes {
		notes[i], _, _ = strings.Cut(notes[i], ".")
	}
	var holds []events.Custody
	for _, id := range slices.Compact(notes) {
		custody, err := d.Custody(events.Ref{Tenant: tenant, ID: id})
		if err != nil {
			return nil, err
		}
		if custody.Last().Event == events.EvidenceHeld {
			holds = append(holds, custody.Last())
		}
	}
	return holds, nil
}
