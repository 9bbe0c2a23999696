// Package shell makes a sandbox of a machine that offers only three things: to run a program as root, to take files,
// and to give one back. It needs no program of ours there, so the executor's own platform does not matter.
//
// A few bash scripts do a guest agent's work. They give the job a mount and a PID namespace, a read-only view of
// the machine's image, and a user for whom sudo does nothing. Whatever takes judgement, such as laying out layers or
// comparing trees, is done here, and all that the machine says is hostile.
package shell

import (
	"context"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

// Machine is a Linux machine that one box has to itself.
type Machine interface {
	// Run runs a program, once, and copies its output, which is text.
	Run(ctx context.Context, p Program, stdout, stderr io.Writer) error
	// Start is for a program that lasts longer than it is followed, or takes input.
	Start(ctx context.Context, p Program) (Running, error)
	// Put writes files at absolute paths, as the machine's ordinary user, and makes their folders.
	Put(ctx context.Context, files ...File) error
	// Get copies a file, as that user.
	Get(ctx context.Context, w io.Writer, path string) error
}

// Program is what a Machine starts. Its words are ASCII.
type Program struct {
	Argv []string
	Root bool
	// Input keeps its stdin open.
	Input bool
}

// File is what a Machine takes.
type File struct {
	Path    string
	Content []byte
}

// Running is a program that has started.
type Running interface {
	// Follow copies its output, which is text, until it ends or a writer fails.
	Follow(ctx context.Context, stdout, stderr io.Writer) error
	// Feed gives it input, and fails with sandbox.ErrNoInput. EndInput follows the last.
	Feed(ctx context.Context, data []byte) error
	EndInput(ctx context.Context) error
}

//go:embed scripts/*.sh
var scripts embed.FS

// library is all the scripts as one.
func library() (all []byte) {
	names, _ := fs.Glob(scripts, "scripts/*.sh") // the pattern is well formed
	for _, name := range names {
		content, _ := scripts.ReadFile(name) // it is embedded
		all = append(all, content...)
	}
	return all
}

// quote writes words for bash in printable ASCII, which is all that survives JSON. No word may hold a NUL.
func quote(words ...string) string {
	var text strings.Builder
	for i, word := range words {
		if i > 0 {
			text.WriteByte(' ')
		}
		text.WriteString("$'")
		for _, c := range []byte(word) {
			if c < ' ' || c > '~' || c == '\'' || c == '\\' {
				fmt.Fprintf(&text, `\%03o`, c)
			} else {
				text.WriteByte(c)
			}
		}
		text.WriteByte('\'')
	}
	return text.String()
}

// flag is how the scripts take a truth.
func flag(set bool) string {
	if set {
		return "1"
	}
	return ""
}
