package evidence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/receipt"
	"github.com/triplane-run/triplane/services/evidence/signer"
)

// KeyFile is the name of the key that MakeKey makes.
const KeyFile = "signing.key"

// MakeKey makes a signing key in a folder that has none, and returns the public half of the one that is there.
func MakeKey(dir string) (publicPEM []byte, err error) {
	if _, err := blob.Folder(dir).Ensure(KeyFile, func() ([]byte, error) { return signer.New(nil) }); err != nil {
		return nil, fmt.Errorf("the signing key: %w", err)
	}
	return publicOf(filepath.Join(dir, KeyFile))
}

// ErrNoKey is a key file that cannot be rotated from, since it is missing or damaged.
var ErrNoKey = errors.New("there is no key to rotate")

// RotateKey puts a new key in a key file, and returns its public half. The file goes on to name the keys
// that it replaces, by which the service tells a rotation from a mistake. Those are the file's own and the
// lost ones, oldest first, and only with some of those may the file be missing or damaged.
func RotateKey(path string, lost receipt.Keys) (publicPEM []byte, err error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	var replaces receipt.Keys
	if old, err := signer.Open(path); err == nil {
		replaces = append(old.Replaces, old.Public) //nolint:gocritic // old is not used again
	} else if len(lost) == 0 || errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w: %w", ErrNoKey, err)
	}
	for _, key := range lost {
		if !replaces.Has(key) {
			replaces = append(replaces, key)
		}
	}
	text, err := signer.New(replaces)
	if err == nil {
		err = replaceFile(path, text)
	}
	if err != nil {
		return nil, fmt.Errorf("write the signing key: %w", err)
	}
	return publicOf(path)
}

func publicOf(path string) ([]byte, error) {
	key, err := signer.Open(path)
	if err != nil {
		return nil, err
	}
	return receipt.Keys{key.Public}.PEM(), nil
}

// replaceFile does so in one step, and keeps the file's owner and mode, as a container's user may rely on them.
func replaceFile(path string, text []byte) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := os.CreateTemp(dir.Name(), ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(text)
	mode := fs.FileMode(0o400)
	if old, missing := os.Stat(path); missing == nil {
		mode = old.Mode().Perm()
		if owner, ok := old.Sys().(*syscall.Stat_t); ok {
			err = errors.Join(err, file.Chown(int(owner.Uid), int(owner.Gid)))
		}
	}
	if err := errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	return errors.Join(os.Rename(file.Name(), path), dir.Sync())
}
