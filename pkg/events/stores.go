package events

// Stores says where a job's files lie. The zero value is the data directory.
type Stores struct {
	// Blobs names the store of the job's inputs and checkpoints, and of its logs until they are sealed.
	Blobs       string `json:"blobs,omitempty"`
	BlobsRegion string `json:"blobs_region,omitempty"`
	// Evidence names the destination of all that is sealed.
	Evidence        string   `json:"evidence,omitempty"`
	EvidenceRegions []string `json:"evidence_regions,omitempty"`
}
