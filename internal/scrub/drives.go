package scrub

import "github.com/triplane-run/triplane/pkg/events"

// The names that were left out of a drive, and its problems, quote keys in S3 and a guest's files.

func (s scrubber) mountedDrives(start *events.Start) {
	start.Drives = editEach(start.Drives, func(d *events.MountedDrive) { d.Skipped.First = editEach(d.Skipped.First, s.text) })
}

func (s scrubber) savedDrives(saved *events.Saved) {
	saved.Failure = edit(saved.Failure, func(f *events.Failure) { s.text(&f.Message) })
	saved.Drives = editEach(saved.Drives, func(d *events.SavedDrive) {
		d.Skipped.First = editEach(d.Skipped.First, s.text)
		s.text(&d.Problem)
	})
}
