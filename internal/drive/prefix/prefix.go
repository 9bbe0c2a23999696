// Package prefix turns the objects under a prefix in S3 into a layer, and a layer's changes into objects.
// Keys and layers are both hostile, so neither touches a disk: no link is followed, and no name leaves the prefix.
package prefix

import (
	"errors"
	"fmt"

	"github.com/minio/minio-go/v7"

	"github.com/triplane-run/triplane/internal/blob/s3"
	"github.com/triplane-run/triplane/internal/config"
)

// Objects up to the size small pass through memory, so that atOnce of them can be on their way together.
const (
	small  = 1 << 20
	atOnce = 16
)

// ErrLasting marks an error that another try would meet again.
var ErrLasting = errors.New("lasting")

type lasting struct{ error }

func (lasting) Is(target error) bool { return target == ErrLasting }

// Lasting marks an error with ErrLasting, and leaves its words as they are.
func Lasting(err error) error { return lasting{err} }

func refuse(format string, args ...any) error { return Lasting(fmt.Errorf(format, args...)) }

// Prefix is the part of a bucket that backs one drive.
type Prefix struct {
	client         minio.Core
	bucket, prefix string
}

// Open returns the prefix of a URL, which must lie in one of the operator's places.
func Open(c *config.Config, place config.S3, url string) (*Prefix, error) {
	bucket, prefix, err := Parse(url)
	if err != nil || !place.Holds(bucket, prefix) {
		return nil, refuse("%s is not in the place that the operator named", url)
	}
	client, err := s3.Client(c, place)
	return &Prefix{client: minio.Core{Client: client}, bucket: bucket, prefix: prefix}, err
}

// explain says which request failed, and whether that will last.
func (p *Prefix) explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	url := "s3://" + p.bucket + "/" + p.prefix + name
	if answer := minio.ToErrorResponse(err); s3.Lasting(answer) {
		return refuse("S3 refuses to %s %q: %s (%d)", verb, url, answer.Code, answer.StatusCode)
	}
	return fmt.Errorf("%s %q: %w", verb, url, err)
}
