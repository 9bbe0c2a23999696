package events

import (
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
)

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

// Pulling is news of a pull on one executor. Exactly one of its pointers is set, and only Progress is followed by more.
type Pulling struct {
	Executor string       `json:"executor"`
	Progress *Pull        `json:"progress,omitempty"`
	Cached   *CachedImage `json:"cached,omitempty"`
	Failure  *Failure     `json:"failure,omitempty"`
}

// PruneRequest has executors drop the images that no sandbox is using.
type PruneRequest struct {
	// UnusedFor, if it is set, spares those that were used within that time.
	UnusedFor contract.Duration `json:"unused_for,omitempty"`
	// AllTenants is for the operator.
	AllTenants bool `json:"all_tenants,omitempty"`
}

// Cache is some images of one executor: those that it holds, or those that it has just dropped.
type Cache struct {
	Executor string        `json:"executor"`
	Images   []CachedImage `json:"images"`
	// Problem says why it gave no list.
	Problem string `json:"problem,omitempty"`
}

// Images is what a tenant has imported, and what the executors have unpacked for it.
type Images struct {
	Imported []Import `json:"imported"`
	Caches   []Cache  `json:"caches"`
}
