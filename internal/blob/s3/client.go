// Package s3 keeps blobs in S3, or in anything that speaks its protocol.
package s3

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/triplane-run/triplane/internal/config"
)

// tries bounds how often a request is sent. Whoever needs more asks again.
const tries = 3

// Client returns a client that uses the bucket's credential and looks for no other. A request fails once
// it has made no progress for a while.
func Client(c *config.Config, at config.S3) (*minio.Client, error) {
	transport, err := newTransport(at, stall)
	if err != nil {
		return nil, err
	}
	return newClient(at, &secret{c, at.Credential}, transport, tries)
}

func newClient(at config.S3, keys credentials.Provider, transport http.RoundTripper, tries int) (*minio.Client, error) {
	endpoint, err := url.Parse(at.Endpoint)
	if err != nil {
		return nil, err
	}
	return minio.New(endpoint.Host, &minio.Options{
		Creds: credentials.New(keys), Secure: endpoint.Scheme == "https", Transport: transport, MaxRetries: tries,
		Region: cmp.Or(at.Region, s3utils.GetRegionFromURL(*endpoint), "us-east-1"),
	})
}

// secret is read for each request, so a service needs only those that it uses, and a file can be replaced.
type secret struct {
	config *config.Config
	name   string
}

func (s *secret) Retrieve() (credentials.Value, error) {
	value, err := s.config.Secret(s.name)
	if err != nil {
		return credentials.Value{}, fmt.Errorf("%s", err.Error()) // a missing secret is no lost file
	}
	access, rest, _ := strings.Cut(value, ":")
	key, session, _ := strings.Cut(rest, ":")
	if access == "" || key == "" {
		return credentials.Value{}, fmt.Errorf("the credential %s must have the form ACCESS_KEY:SECRET_KEY", s.name)
	}
	return credentials.Value{AccessKeyID: access, SecretAccessKey: key, SessionToken: session, SignerType: credentials.SignatureV4}, nil
}

func (s *secret) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return s.Retrieve()
}

func (*secret) IsExpired() bool { return true }

// Lasting is true of a redirect, and of a 4xx that is not about the moment.
func Lasting(answer minio.ErrorResponse) bool {
	return answer.StatusCode >= http.StatusMultipleChoices && answer.StatusCode < http.StatusInternalServerError &&
		!slices.Contains([]int{http.StatusRequestTimeout, http.StatusTooManyRequests}, answer.StatusCode) &&
		!slices.Contains([]string{"RequestTimeout", "OperationAborted", "SlowDown", "Throttling"}, answer.Code)
}
