package stores

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/internal/blob"
)

// Ledger is a list that only grows, in a store whose files are written once. Each entry is a file with a
// number, and the first writer of a number wins.
type Ledger struct {
	Bucket blob.Bucket
	// base is the name of the first entry, and starts those of the others.
	base string
}

// Read returns the entries, and the number of the next.
func (l Ledger) Read() (entries [][]byte, next int, err error) {
	names, next, err := l.names()
	for _, name := range names {
		entry, err := l.Bucket.Named(name)
		if err != nil {
			return nil, 0, err
		}
		entries = append(entries, entry)
	}
	return entries, next, err
}

func (l Ledger) names() (names []string, next int, err error) {
	all, err := l.Bucket.Names(l.base)
	for _, name := range all {
		if n, _ := strconv.Atoi(strings.TrimPrefix(name, l.base+".")); name == l.name(n) {
			names, next = append(names, name), n+1
		}
	}
	return names, next, err
}

// Add reports false if the number has gone to another entry.
func (l Ledger) Add(n int, entry []byte) (bool, error) {
	stored, err := l.Bucket.PutNamed(l.name(n), entry)
	return err == nil && bytes.Equal(stored, entry), err
}

func (l Ledger) name(n int) string {
	if n == 0 {
		return l.base
	}
	return fmt.Sprintf("%s.%06d", l.base, n)
}
