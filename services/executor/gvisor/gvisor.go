// Package gvisor is the driver that gives each command a kernel in user space, with runsc.
//
// A box is the native driver's jail, with the same agent, files and limits. Only the start of a command differs:
// the agent runs runsc, whose kernel sees the guest's root and has the [warden] as its first process. So the
// host's kernel keeps the limits exactly, and a command that brings its own kernel down leaves the box standing.
// The started commands of an open box share one such kernel.
package gvisor

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
)

// Options configures the driver.
type Options struct {
	// Runsc is the program's path. By default it is looked up on PATH.
	Runsc string
}

// Files returns the programs that New would use, as far as they are found.
func Files(o Options) []string {
	if runsc, err := o.find(); err == nil {
		return []string{runsc}
	}
	return nil
}

// find returns a path of runsc that has no link in it.
func (o Options) find() (string, error) {
	program, err := exec.LookPath(cmp.Or(o.Runsc, "runsc"))
	switch {
	case err != nil && o.Runsc == "":
		return "", fmt.Errorf("runsc is not on PATH: %s, or name the program in drivers.gvisor.runsc", install)
	case err != nil:
		return "", fmt.Errorf("drivers.gvisor.runsc names %s, which is not a program: correct it, or %s", o.Runsc, install)
	}
	if program, err = filepath.Abs(program); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(program)
}

const install = "install gVisor (Debian and Ubuntu: apt install runsc)"
