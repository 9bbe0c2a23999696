package contract

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// Drive mounts one of the tenant's drives: a folder that outlives jobs.
type Drive struct {
	// Name is that of a drive which has been created.
	Name string `json:"name"`
	// Path is where the guest sees it, outside /workspace.
	Path string `json:"path"`
	// Mode is read, which is the default, or write. A drive has one writer, or any number of readers.
	Mode Access `json:"mode,omitempty"`
}

// Writes reports whether the job may change the drive.
func (d Drive) Writes() bool { return d.Mode == Write }

// DrivePaths lists where the drives are mounted.
func (e ExecutionPlane) DrivePaths() []string {
	var paths []string
	for _, d := range e.Drives {
		paths = append(paths, d.Path)
	}
	return paths
}

// WritesDrives reports whether any drive is mounted for writing.
func (e ExecutionPlane) WritesDrives() bool { return slices.ContainsFunc(e.Drives, Drive.Writes) }

// CheckDriveName says what is wrong with a name for a drive, if anything is. The error is Problems.
func CheckDriveName(name string) error {
	c := newChecker(nil)
	c.name("name", name)
	return c.problems.Err()
}

const (
	drivesField = executionField + ".drives"
	maxDrives   = 8
	guestHome   = "/tmp/home"
)

func (c *checker) drives(e *ExecutionPlane) {
	c.count(drivesField, len(e.Drives), maxDrives)
	var earlier []Drive
	eachInPlace(c, drivesField, &e.Drives, func(field string, d *Drive) {
		c.name(field+".name", d.Name)
		oneOf(c, field+".mode", d.Mode, Read, Write)
		c.mountPoint(field+".path", &d.Path, e.Filesystem)
		for _, other := range earlier {
			if other.Name == d.Name {
				c.report(field+".name", "the drive "+quote(d.Name)+" is mounted twice", "mount it once")
			}
			if under(d.Path, other.Path) || under(other.Path, d.Path) {
				c.report(field+".path", fmt.Sprintf("overlaps %s, where the drive %s is", quote(other.Path), quote(other.Name)), "give each drive a folder of its own")
			}
		}
		if c.sound(field) {
			earlier = append(earlier, *d)
		}
	})
}

func (c *checker) mountPoint(field string, p *string, f Filesystem) {
	const elsewhere = "mount it at a folder of its own, such as /cache or " + guestHome + "/.npm"
	c.path(field, *p)
	if !path.IsAbs(*p) || slices.Contains(strings.Split(*p, "/"), "..") || strings.ContainsAny(*p, "*?") {
		c.report(field, quote(*p)+" is not the absolute path of a folder", `write it like /cache, with no ".."`)
		return
	}
	*p = path.Clean(*p)
	hides := func(other string) bool { return under(other, *p) }
	switch listed := slices.Concat(f.Read, f.Write); {
	case under(*p, Workspace):
		c.report(field, "a drive is in no diff, so it cannot lie in "+Workspace, elsewhere)
	case hides(guestHome) || underAny(*p, reservedFolders) || underAny(*p, imageFolders):
		c.report(field, quote(*p)+" belongs to the sandbox itself", elsewhere)
	case slices.ContainsFunc(listed, hides):
		c.report(field, "the drive would hide "+quote(listed[slices.IndexFunc(listed, hides)])+", which filesystem lists", "remove that: a drive's mode says what the guest may do")
	}
}

func (c *checker) driveAgreement(j Job) {
	e := j.Contract.Execution
	if len(e.Drives) == 0 {
		return
	}
	if e.Runtime == FunctionRuntime {
		c.report(drivesField, "the contract's runtime is function, which has no sandbox to mount them in", "remove them, or set runtime: sandbox")
	}
	if len(e.FailoverRegions) > 0 {
		c.report(strictyaml.Index(executionField+".failover_regions", 0), "a drive lies in one region, so a job that mounts one cannot fail over", "remove failover_regions or drives")
	}
}
