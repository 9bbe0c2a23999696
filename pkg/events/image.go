package events

import "time"

// Image is an OCI image, as intake fixed it.
type Image struct {
	// Reference is its name in full, and Digest that of the manifest or index that the name stood for.
	Reference string `json:"reference"`
	Digest    string `json:"digest"`
	// Platforms lists what it runs on, such as linux/amd64.
	Platforms []string `json:"platforms,omitempty"`
	// Imported says that it comes from no registry, but lies in a blob store: Store, named as in Stores.
	Imported bool   `json:"imported,omitempty"`
	Store    string `json:"store,omitempty"`
}

// Import is a name that a tenant gave to an image of its own.
type Import struct {
	Tenant string `json:"tenant"`
	Image  Image  `json:"image"`
	// Size is that of its files as they are stored.
	Size int64 `json:"size"`
	// By is who imported it, and ByOperator says that this was the operator.
	By         string    `json:"by"`
	ByOperator bool      `json:"by_operator,omitempty"`
	Time       time.Time `json:"time"`
}

// ImportRequest names an image whose files were uploaded.
type ImportRequest struct {
	Reference string `json:"reference"`
	// Digest is that of its manifest or index.
	Digest string `json:"digest"`
	// DataClass chooses the store, as it did for the uploads.
	DataClass string `json:"data_class,omitempty"`
}

// PullRequest has executors fetch an image before any job needs it.
type PullRequest struct {
	Reference string `json:"reference"`
	// DataClass chooses the ceiling, which says whether the image is allowed, and in which regions.
	DataClass string `json:"data_class,omitempty"`
	// Pool, if it is set, leaves out the executors of the others.
	Pool string `json:"pool,omitempty"`
}
