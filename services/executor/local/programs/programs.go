//go:build linux

// Package programs holds a guest to the programs that its contract lists.
package programs

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// loaders match the programs that the kernel starts on behalf of a dynamically linked one.
var loaders = []string{"/lib/ld-*", "/lib64/ld-*", "/nix/store/*/lib/ld-*"}

// Find returns the files and folders that a list of commands stands for, as the guest's root is now. A name
// is each program of that name on the image's search path: that of a step would let the job say what it means.
func Find(commands []string, searchPath string, shell bool) (found []string) {
	if shell {
		commands = append([]string{"sh"}, commands...)
	}
	for _, command := range commands {
		switch {
		case path.IsAbs(command):
			found = append(found, command)
		case strings.Contains(command, "/"):
			found = append(found, path.Join(sandbox.Workspace, command))
		default:
			found = append(found, onPath(command, searchPath)...)
		}
	}
	for _, pattern := range loaders {
		matches, _ := filepath.Glob(pattern) // the patterns are well formed
		found = append(found, matches...)
	}
	return found
}

func onPath(name, searchPath string) (files []string) {
	for _, dir := range filepath.SplitList(searchPath) {
		file := path.Join(dir, name)
		if info, err := os.Stat(file); err == nil && path.IsAbs(dir) && info.Mode().IsRegular() {
			files = append(files, file)
		}
	}
	return files
}

// Explain says why a program could not start, if the list of commands may be the cause.
func Explain(err error, program string) error {
	if !errors.Is(err, unix.EACCES) {
		return err
	}
	if info, _ := os.Stat(program); info != nil && (!info.Mode().IsRegular() || info.Mode()&0o111 == 0) {
		return err
	}
	return fmt.Errorf("%w: it, or its interpreter, is not among the contract's commands", err)
}
