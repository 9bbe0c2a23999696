package work

import (
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// ImagesSubject reaches one executor process. It takes an ImageRequest, and answers ImageAnswer.
func ImagesSubject(executor string) string { return "triplane.images." + executor }

// ImageRequest concerns one tenant's part of an executor's cache. With neither Pull nor Prune, it asks for a list.
type ImageRequest struct {
	Tenant string `json:"tenant"`
	// Pull is answered within ImageWait, and goes on for as long as it is asked for again.
	Pull  *events.Image `json:"pull,omitempty"`
	Prune *Prune        `json:"prune,omitempty"`
}

// ImageWait is the longest that an executor holds back its answer to a Pull.
const ImageWait = time.Second

// Prune drops images that are not in use.
type Prune struct {
	// Before, if it is set, spares those that were used since.
	Before time.Time `json:"before,omitzero"`
	// Digests, if there are any, are the only ones to drop.
	Digests []string `json:"digests,omitempty"`
}

// ImageAnswer has at most one of its fields set.
type ImageAnswer struct {
	// Images are those that were listed, pulled or pruned.
	Images []events.CachedImage `json:"images,omitempty"`
	// Pull is the progress of one that is not over.
	Pull    *events.Pull    `json:"pull,omitempty"`
	Failure *events.Failure `json:"failure,omitempty"`
}
