package summary

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// Source is where a summary comes from.
type Source struct {
	// Read returns a file of the bundle, or fs.ErrNotExist. It is nil for a job with no seal yet.
	Read func(name string) ([]byte, error)
	// Keys check the signatures. With none, the evidence is Unchecked.
	Keys receipt.Keys
	// Job, Log and Cost describe a job that has no receipt yet. They may be left out if it has a seal.
	Job  events.Ref
	Log  []*events.Entry
	Cost *events.Cost
}

// ErrNotBundle is a source whose run cannot be read.
var ErrNotBundle = errors.New("not an evidence bundle")

// Of summarises a job. It checks the signatures, and the files that it reads. Evidence that does not hold is no
// error: its summary says so.
func Of(source Source) (*Summary, error) {
	b := &bundle{Source: source, signed: map[string]string{}, record: record{log: source.Log}}
	if source.Read == nil {
		b.run.Job = source.Job
		if submitted := submission(b.log); submitted != nil && submitted.Job.Contract != nil {
			job := submitted.Job
			b.run.Name, b.run.Labels, b.run.Contract, b.run.ContractName = job.Name, job.Labels, *job.Contract, job.ContractName
			b.run.Grants, b.run.Actions = submitted.Grants, submitted.Actions
		}
	} else if err := b.open(); err != nil {
		return nil, err
	}
	b.plan = b.run.Plan
	if submitted := submission(b.log); b.plan == nil && submitted != nil {
		b.plan = receipt.PlanOf(submitted.Job)
	}
	return b.summary(), nil
}

// OfFolder summarises an exported bundle. It checks every file, as receipt.VerifyUnfinished does.
func OfFolder(dir fs.FS, keys receipt.Keys) (*Summary, error) {
	s, err := Of(Source{Keys: keys, Read: func(name string) ([]byte, error) { return receipt.ReadFile(dir, name) }})
	if err != nil {
		return nil, err
	}
	signature, signed := &s.Evidence.Signature, map[string]string{}
	for _, file := range s.Evidence.Files {
		signed[file.Name] = file.Digest
	}
	if err := receipt.CheckFiles(dir, signed); err != nil {
		for problem := range strings.SplitSeq(err.Error(), "\n") {
			signature.fault(problem)
		}
	}
	signature.Whole = signature.State == Verified
	return s, nil
}

func (s *Signature) fault(problem string) {
	if s.State = Broken; !slices.Contains(s.Problems, problem) {
		s.Problems = append(s.Problems, problem)
	}
}

// bundle is a source as it is read.
type bundle struct {
	Source
	record
	evidence *Evidence
	// signed gives the digest that each file must have.
	signed    map[string]string
	decisions []events.Decision
}

func (b *bundle) open() error {
	b.evidence = &Evidence{Signature: Signature{State: Unchecked}}
	if len(b.Keys) > 0 {
		b.evidence.Signature.State = Verified
	}
	if err := b.openRun(); err != nil {
		return err
	}
	if err := b.openReceipt(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(b.signed)) {
		b.evidence.Files = append(b.evidence.Files, SealedFile{Name: name, Digest: b.signed[name]})
	}
	var err error
	if b.decisions, err = readLines[events.Decision](b, receipt.NetworkFile); err != nil {
		return err
	}
	if b.receipt == nil {
		b.evidence.Behind = len(b.log) > 0 && !b.log[len(b.log)-1].Position.Sealed
		return nil
	}
	entries, err := readLines[events.Entry](b, receipt.EventsFile)
	b.log = nil
	for i := range entries {
		b.log = append(b.log, &entries[i])
	}
	return err
}

func (b *bundle) openRun() error {
	envelope, err := b.Read(receipt.RunFile)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: it has no %s", ErrNotBundle, receipt.RunFile)
	} else if err != nil {
		return err
	}
	statement, keyID, err := openEnvelope[receipt.Run](b, receipt.RunFile, envelope)
	if err != nil {
		return fmt.Errorf("%w: %s: %w", ErrNotBundle, receipt.RunFile, err)
	}
	b.run = statement.Predicate
	e := b.evidence
	e.Digest, e.Schema, e.SealedAt = events.BlobOf(envelope).Digest, statement.PredicateType, b.run.SealedAt
	e.Missing, e.Withheld = b.run.Missing, b.run.Withheld
	if e.Signature.State == Verified {
		e.Signature.KeyID = keyID
	}
	return nil
}

func (b *bundle) openReceipt() error {
	envelope, err := b.Read(receipt.ReceiptFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	switch statement, _, err := openEnvelope[receipt.Receipt](b, receipt.ReceiptFile, envelope); {
	case err != nil:
		b.evidence.Signature.fault(receipt.ReceiptFile + ": " + err.Error())
	case statement.Predicate.Run != b.evidence.Digest || statement.Predicate.Job != b.run.Job:
		b.evidence.Signature.fault(fmt.Sprintf("%s is not the run that %s names", receipt.RunFile, receipt.ReceiptFile))
	default:
		b.receipt, b.evidence.RetainUntil = &statement.Predicate, statement.Predicate.RetainUntil
	}
	return nil
}

// openEnvelope reads a statement, and notes if its signature does not hold. Unlike receipt.Peek it takes any version
// of the statement's type, so that a comparison can name that difference.
func openEnvelope[P receipt.Predicate](b *bundle, name string, text []byte) (s receipt.Statement[P], keyID string, err error) {
	var envelope struct {
		Payload    string
		Signatures []struct{ KeyID string }
	}
	if json.Unmarshal(text, &envelope) != nil || len(envelope.Signatures) != 1 {
		return s, "", errors.New("not a DSSE envelope with one signature")
	}
	payload, err := base64.StdEncoding.DecodeString(envelope.Payload)
	if err == nil {
		err = json.Unmarshal(payload, &s)
	}
	if err != nil {
		return s, "", err
	}
	if own := s.Predicate.Type(); !strings.HasPrefix(s.PredicateType, own[:strings.LastIndex(own, "/")+1]) {
		return s, "", fmt.Errorf("it is a statement of the type %q, not %q", s.PredicateType, own)
	}
	if _, err := receipt.OpenWithAny[P](text, b.Keys); err != nil && len(b.Keys) > 0 {
		b.evidence.Signature.fault(name + ": " + err.Error())
	}
	for _, subject := range s.Subject {
		b.signed[subject.Name] = cmp.Or(b.signed[subject.Name], subject.Digest.String())
	}
	b.signed[name] = events.BlobOf(text).Digest
	return s, envelope.Signatures[0].KeyID, nil
}

// readLines returns the lines of a file that a statement names. Of one that is not as it was signed, it returns none.
func readLines[T any](b *bundle, name string) ([]T, error) {
	if b.signed[name] == "" {
		return nil, nil
	}
	text, err := b.Read(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		b.evidence.Signature.fault(fmt.Sprintf("%q is missing", name))
		return nil, nil
	case err != nil:
		return nil, err
	case events.BlobOf(text).Digest != b.signed[name]:
		b.evidence.Signature.fault(fmt.Sprintf("%q was changed", name))
		return nil, nil
	}
	var all []T
	for line := range bytes.Lines(text) {
		var value T
		if err := json.Unmarshal(line, &value); err != nil {
			b.evidence.Missing = append(b.evidence.Missing, fmt.Sprintf("%s cannot be read from line %d on: %v", name, len(all)+1, err))
			break
		}
		all = append(all, value)
	}
	return all, nil
}

func submission(log []*events.Entry) *events.Submission {
	if len(log) == 0 || log[0].Request == nil {
		return nil
	}
	return log[0].Request.Submit
}

func (b *bundle) summary() *Summary {
	run := b.run
	s := &Summary{
		ID: run.Job.ID, Tenant: run.Job.Tenant, Name: run.Name, Labels: run.Labels, Evidence: b.evidence,
		Terms: b.terms(), Timeline: b.timeline(), Attempts: b.attempts(), Steps: b.steps(), Checks: b.checks(),
		Conditions: append([]receipt.Condition{}, run.Conditions...), Diff: b.changes(), Artifacts: b.artifacts(),
		Output: run.Output, Replies: run.Replies, Network: traffic(b.decisions), Risks: append([]events.Risk{}, run.Risks...),
		Usage: run.Usage, Cost: b.Cost, Basis: []Fact{},
	}
	s.Network.Unobserved = len(run.Unobserved) > 0
	if s.Time = timing(s.Timeline); len(b.log) == 0 {
		s.Time = Timing{RunningMS: run.Usage.ElapsedMS, CommandsOnly: true}
	}
	if b.evidence != nil {
		s.Basis = b.basis(b.evidence.Schema)
	}
	if submission(b.log) != nil {
		s.SubmittedBy, s.SubmittedAt = b.log[0].Request.By, b.log[0].Time.UTC()
		if wait := b.log[len(b.log)-1].Position.Wait; wait != nil {
			s.WaitingFor = wait.For
		}
	}
	if r := b.receipt; r != nil {
		s.Outcome, s.SubmittedBy, s.SubmittedAt, s.FinishedAt = &r.Outcome, r.SubmittedBy, r.SubmittedAt, r.FinishedAt
		s.Conditions = append([]receipt.Condition{}, r.Conditions...)
		s.Reviews, s.Actions, s.Cleanup, s.Cost = r.Reviews, r.Actions, &r.Cleanup, r.Cost
	}
	return s
}
