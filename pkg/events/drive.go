package events

import (
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
)

// DriveRequest asks for a new drive. None of it can be changed afterwards.
type DriveRequest struct {
	Name string `json:"name"`
	// Size is the most that its files may hold.
	Size contract.Size `json:"size"`
	// Region is where its jobs run. It may be left out where there is only one.
	Region string `json:"region,omitempty"`
	// DataClass is that of the only jobs that may mount it.
	DataClass string `json:"data_class,omitempty"`
	// S3 is the s3:// URL of a prefix that holds its files. Without one, the blob store does.
	S3 string `json:"s3,omitempty"`
	// ExpireAfter is how long it is kept after its last use. The default is the policy's bound, or for ever.
	ExpireAfter contract.Duration `json:"expire_after,omitempty"`
}

// Drive is a folder of a tenant's that outlives jobs.
type Drive struct {
	DriveRequest
	// ID tells it from an earlier drive of the same name.
	ID        string    `json:"id"`
	CreatedBy string    `json:"created_by"`
	CreatedAt time.Time `json:"created_at"`
	LastUsed  time.Time `json:"last_used,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	DriveVersion
	// Writer and Readers are the jobs that hold it now.
	Writer  string   `json:"writer,omitempty"`
	Readers []string `json:"readers,omitempty"`
}

// DriveVersion is one state of a drive's files.
type DriveVersion struct {
	// Version counts the times that jobs changed them, and WrittenBy is the last job that did.
	Version   int    `json:"version"`
	WrittenBy string `json:"written_by,omitempty"`
	// Used is the size of the files, in bytes.
	Used int64 `json:"used"`
}

// MountedDrive is a drive as a job found it.
type MountedDrive struct {
	contract.Drive
	DriveVersion
	Size contract.Size `json:"size"`
	S3   string        `json:"s3,omitempty"`
	// Content is a layer of all its files, whose root is the drive's. It is absent for an empty drive.
	Content Blob `json:"content,omitzero"`
	// Skipped are the objects in S3 whose keys could not be names of files.
	Skipped LeftOut `json:"skipped,omitzero"`
}

// SavedDrive is what became of a job's changes to a drive.
type SavedDrive struct {
	Name string `json:"name"`
	DriveVersion
	// Written and Deleted count the files that the job changed.
	Written int `json:"written"`
	Deleted int `json:"deleted"`
	// Skipped are the links and the names that S3 cannot hold.
	Skipped LeftOut `json:"skipped,omitzero"`
	// Content is as in MountedDrive.
	Content Blob `json:"content,omitzero"`
	// Withheld says that S3 was not given the changes, because the job did not succeed.
	Withheld bool `json:"withheld,omitempty"`
	// Problem says why the changes could not be kept. In S3, some of them may have been.
	Problem string `json:"problem,omitempty"`
}

// NotSaved is the failure of a drive that has a Problem.
func (d SavedDrive) NotSaved() *Failure {
	return &Failure{Reason: ReasonDriveNotSaved, Message: "the drive " + d.Name + " could not take the job's changes: " + d.Problem}
}

// LeftOut counts what was left out, and names the first few, quoted, with the reason.
type LeftOut struct {
	Count int      `json:"count"`
	First []string `json:"first"`
}

// The reasons for which a job ends because of a drive.
const (
	// ReasonDriveUnavailable is a drive that was removed or expired, or whose files cannot be read.
	ReasonDriveUnavailable Reason = "drive_unavailable"
	// ReasonDriveNotSaved is a job that did its work, but whose changes a drive could not take.
	ReasonDriveNotSaved Reason = "drive_not_saved"
)
