package receipt

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// ErrNoReceipt is a bundle without a receipt: its job had not ended, or the receipt was taken out.
var ErrNoReceipt = errors.New(ReceiptFile + " is missing")

// Bundle is evidence that holds.
type Bundle struct {
	// Digest is that of run.dsse.json.
	Digest string `json:"evidence_digest"`
	Files  int    `json:"files"`
	Run    Run    `json:"run"`
	// Receipt is nil only after VerifyUnfinished.
	Receipt *Receipt `json:"receipt"`
}

// Verify checks both signatures, and that the folder holds exactly the files that they name.
func Verify(dir fs.FS, key ed25519.PublicKey) (*Bundle, error) { return Keys{key}.Verify(dir) }

// VerifyUnfinished is Verify for a job that may still be waiting for its review, and so has no receipt.
func VerifyUnfinished(dir fs.FS, key ed25519.PublicKey) (*Bundle, error) {
	return Keys{key}.VerifyUnfinished(dir)
}

// Verify is the function of that name, for a bundle whose envelopes any of the keys may have signed.
func (k Keys) Verify(dir fs.FS) (*Bundle, error) {
	bundle, err := k.VerifyUnfinished(dir)
	if _, missing := fs.Lstat(dir, ReceiptFile); missing != nil || err == nil && bundle.Receipt == nil {
		return nil, errors.Join(err, ErrNoReceipt)
	}
	return bundle, err
}

// VerifyUnfinished is the function of that name, for any of the keys.
func (k Keys) VerifyUnfinished(dir fs.FS) (*Bundle, error) {
	signed := map[string]string{}
	run, err := openFile[Run](dir, RunFile, k, signed)
	if err != nil {
		return nil, err
	}
	bundle := &Bundle{Digest: signed[RunFile], Run: *run}
	if _, err := fs.Lstat(dir, ReceiptFile); err == nil {
		if bundle.Receipt, err = openFile[Receipt](dir, ReceiptFile, k, signed); err != nil {
			return nil, err
		}
		if bundle.Receipt.Run != bundle.Digest || bundle.Receipt.Job != run.Job {
			return nil, fmt.Errorf("%s is not the run that %s names", RunFile, ReceiptFile)
		}
	}
	bundle.Files = len(signed)
	if err := CheckFiles(dir, signed); err != nil {
		return nil, err
	}
	return bundle, nil
}

// maxRead leaves room for the log of an open job that was sent all the commands that it may be, each as large as can be.
const maxRead = contract.GiB

// ReadFile reads a whole file of a bundle that anybody may have made. It takes a link or a pipe for fs.ErrNotExist,
// and refuses a file of over 1GiB. It checks no digest.
func ReadFile(dir fs.FS, name string) ([]byte, error) {
	switch info, err := fs.Lstat(dir, name); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	case info.Size() > int64(maxRead):
		return nil, fmt.Errorf("%s is larger than %s, which is the most that is read of a bundle's file", name, maxRead)
	}
	return fs.ReadFile(dir, name)
}

// openFile verifies an envelope, and adds it and its subjects to signed.
func openFile[P Predicate](dir fs.FS, name string, keys Keys, signed map[string]string) (*P, error) {
	envelope, err := ReadFile(dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is missing", name)
	} else if err != nil {
		return nil, err
	}
	statement, err := OpenWithAny[P](envelope, keys)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	signed[name] = events.BlobOf(envelope).Digest
	for _, subject := range statement.Subject {
		signed[subject.Name] = subject.Digest.String()
	}
	return &statement.Predicate, nil
}

// CheckFiles names every file that was changed, added or taken away, given the digest that each should have. It checks
// no signature.
func CheckFiles(dir fs.FS, signed map[string]string) error {
	var faults []error
	unseen := maps.Clone(signed)
	err := fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		delete(unseen, name)
		if err := compareFile(dir, name, entry, signed[name]); err != nil {
			faults = append(faults, fmt.Errorf("%q %w", name, err))
		}
		return nil
	})
	for _, name := range slices.Sorted(maps.Keys(unseen)) {
		faults = append(faults, fmt.Errorf("%q is missing", name))
	}
	return errors.Join(append(faults, err)...)
}

func compareFile(dir fs.FS, name string, entry fs.DirEntry, digest string) error {
	switch {
	case digest == "":
		return errors.New("was added")
	case !entry.Type().IsRegular():
		return errors.New("is not a regular file")
	}
	file, err := dir.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return err
	}
	if events.Digest(sum.Sum(nil)) != digest {
		return errors.New("was changed")
	}
	return nil
}
