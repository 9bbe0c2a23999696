package events

import "time"

// Why an executor could not give a job its image.
const (
	// ReasonImageUnavailable is an image that its source no longer has, or will not give.
	ReasonImageUnavailable Reason = "image_unavailable"
	// ReasonImageInvalid is one that does not match its digests, cannot be unpacked, or is for another platform.
	ReasonImageInvalid Reason = "image_invalid"
	// ReasonImageTooLarge is one that does not fit an executor's cache.
	ReasonImageTooLarge Reason = "image_too_large"
)

// Pull is how far an executor is with getting an image.
type Pull struct {
	Reference string `json:"reference"`
	// Bytes of TotalBytes have been fetched and unpacked. Both count layers as they are stored, and are 0 until
	// the manifest is read.
	Bytes      int64 `json:"bytes"`
	TotalBytes int64 `json:"total_bytes"`
	// Layer, counted from 1, is the one of Layers that is being unpacked.
	Layer  int `json:"layer"`
	Layers int `json:"layers"`
}

// CachedImage is an image that an executor has unpacked, as one tenant sees it.
type CachedImage struct {
	// References are the names under which the tenant asked for it.
	References []string `json:"references"`
	Digest     string   `json:"digest"`
	Platform   string   `json:"platform"`
	// Size is what it takes of the cache, in bytes.
	Size     int64     `json:"size"`
	LastUsed time.Time `json:"last_used"`
	// InUse says that a sandbox of the tenant's runs on it.
	InUse bool `json:"in_use"`
}
