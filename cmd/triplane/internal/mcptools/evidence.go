package mcptools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

type evidenceArgs struct {
	JobID  string `json:"job_id"`
	File   string `json:"file,omitempty" jsonschema:"One of the bundle's files to return in place of the patch, such as logs/unit.stdout"`
	Offset int64  `json:"offset,omitempty" jsonschema:"The byte of that file to start from"`
}

type evidenceResult struct {
	Verified       bool                `json:"verified" jsonschema:"The signatures and every file hold, by the server's own keys"`
	EvidenceDigest string              `json:"evidence_digest" jsonschema:"What a reviewer approves"`
	Outcome        *events.Outcome     `json:"outcome,omitempty" jsonschema:"From the receipt, once the job has ended"`
	Conditions     []receipt.Condition `json:"conditions,omitempty"`
	Risks          []events.Risk       `json:"unresolved_risks,omitempty"`
	Withheld       []string            `json:"withheld,omitempty" jsonschema:"Files that are left out, since they hold a secret"`
	Files          []string            `json:"files,omitempty" jsonschema:"The first hundred"`
	Patch          string              `json:"patch,omitempty"`
	File           *page               `json:"file,omitempty"`
}

// evidence returns nothing that it has not verified.
func (t tools) evidence(ctx context.Context, args evidenceArgs) (result evidenceResult, err error) {
	dir, err := os.MkdirTemp("", "triplane-evidence-")
	if err != nil {
		return result, err
	}
	defer os.RemoveAll(dir)
	bundle, err := t.verified(ctx, args.JobID, dir)
	if err != nil {
		return result, err
	}
	files := os.DirFS(dir)
	result = evidenceResult{Verified: true, EvidenceDigest: bundle.Digest}
	if args.File != "" {
		file, err := readPage(args.Offset, func(w io.Writer) error { return copyFile(w, files, args.File) })
		if _, unread := errors.AsType[*fs.PathError](err); unread {
			return result, events.Refuse(events.NotFound, "the evidence has no file %q", args.File)
		}
		result.File = &file
		return result, err
	}

	result.Conditions, result.Risks, result.Withheld = bundle.Run.Conditions, bundle.Run.Risks, bundle.Run.Withheld
	if bundle.Receipt != nil {
		result.Outcome = &bundle.Receipt.Outcome
	}
	patch := &excerpt{hint: "job_evidence with file " + receipt.PatchFile + " and offset"}
	if err := copyFile(patch, files, receipt.PatchFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return result, err
	}
	result.Patch = patch.String()
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && len(result.Files) < 100 {
			result.Files = append(result.Files, name)
		}
		return err
	})
	return result, err
}

func (t tools) verified(ctx context.Context, id, dir string) (*receipt.Bundle, error) {
	if err := t.api.Export(ctx, id, dir); err != nil {
		return nil, err
	}
	text, err := t.api.Keys(ctx)
	if err != nil {
		return nil, err
	}
	keys, err := receipt.ParseKeys(text)
	if err != nil {
		return nil, err
	}
	bundle, err := keys.VerifyUnfinished(os.DirFS(dir))
	if err != nil {
		return nil, fmt.Errorf("the evidence does not hold: %w", err)
	}
	return bundle, nil
}

func copyFile(w io.Writer, files fs.FS, name string) error {
	file, err := files.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
