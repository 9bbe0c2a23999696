package shell

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// refusal is a failure that the scripts reported.
type refusal struct {
	message string
	// words are the C library's for the cause, if it is one that a job's files can be.
	words string
}

const notAFolder = "Not a directory"

var causes = map[string]error{
	"No such file or directory": fs.ErrNotExist,
	"Permission denied":         fs.ErrPermission, "Operation not permitted": fs.ErrPermission, "Read-only file system": fs.ErrPermission,
	"Device or resource busy": fs.ErrPermission, "Text file busy": fs.ErrPermission,
	"No space left on device": sandbox.ErrTooLarge, "File too large": sandbox.ErrTooLarge, "File name too long": sandbox.ErrTooLarge,
	"Broken pipe": sandbox.ErrTooLarge, // the answer was cut at its limit
	notAFolder:    sandbox.ErrNotRegular, "Is a directory": sandbox.ErrNotRegular, "File exists": sandbox.ErrNotRegular,
	"Directory not empty": sandbox.ErrNotRegular, "Too many levels of symbolic links": sandbox.ErrNotRegular,
}

// refusalOf takes the last cause that a message names, since a path before it may name any.
func refusalOf(message string) *refusal {
	r, last := &refusal{message: strings.TrimSpace(message)}, -1
	for words := range causes {
		if at := strings.LastIndex(message, words); at > last {
			r.words, last = words, at
		}
	}
	return r
}

func (r *refusal) Error() string { return fmt.Sprintf("in the sandbox: %.2000q", r.message) }

func (r *refusal) Unwrap() error { return causes[r.words] }
