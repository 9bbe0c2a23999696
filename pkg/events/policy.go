package events

// Ceiling names the rule of the operator's policy that admitted a job.
type Ceiling struct {
	Name string `json:"name"`
	// Version is the operator's own name for the policy.
	Version   string `json:"version"`
	DataClass string `json:"data_class,omitempty"`
	// SelfApproval lets the job's submitter approve it.
	SelfApproval bool `json:"self_approval,omitempty"`
}

// Object is one version of a file in S3.
type Object struct {
	URL     string `json:"url"`
	Version string `json:"version,omitempty"`
	ETag    string `json:"etag,omitempty"`
	Blob    Blob   `json:"blob"`
}
