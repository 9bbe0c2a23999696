package backup

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
)

// sumsFile is in the form that `sha256sum --check` reads. It is written last, so a backup that has it is whole.
const sumsFile = "SHA256SUMS"

func formatSums(sums map[string]string) (text []byte) {
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		text = fmt.Appendf(text, "%s  %s\n", sums[name], name)
	}
	return text
}

// readSums has each line checked before it reads the next, so it holds no more of them than there are files.
func readSums(r io.Reader, check func(name, sum string) error) (map[string]string, error) {
	const longest = 8 << 10 // twice a path
	sums, lines := map[string]string{}, bufio.NewScanner(r)
	for lines.Buffer(nil, longest); lines.Scan(); {
		sum, name, _ := strings.Cut(lines.Text(), "  ")
		if len(sum) != 2*sha256.Size || !fs.ValidPath(name) || strings.Contains(name, "\r") || sums[name] != "" {
			return nil, fmt.Errorf("%s has the line %.100q", sumsFile, lines.Text())
		}
		if err := check(name, sum); err != nil {
			return nil, err
		}
		sums[name] = sum
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("%s has a line of over %d KiB", sumsFile, longest>>10)
	}
	return sums, lines.Err()
}

// check fails unless a file is as it was written.
func (f *folder) check(name, sum string) error {
	file, err := openRegular(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing", name)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	found := sha256.New()
	if _, err = io.Copy(found, file); err == nil && hex.EncodeToString(found.Sum(nil)) != sum {
		err = fmt.Errorf("%s does not match its checksum", name)
	}
	return err
}

// openRegular refuses a pipe or a device, which may have no end.
func openRegular(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return os.Open(path)
}
