package s3

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/triplane-run/triplane/internal/config"
)

const (
	// signatureLife is how long a request may wait to be sent. It allows for clocks that differ a little.
	signatureLife = time.Minute
	// borrowedTries sits out a short outage, which would otherwise cost a job an attempt.
	borrowedTries = 20
)

// Request is one that a process with no credential wants to send.
type Request struct {
	Method string `json:"method"`
	Key    string `json:"key"`
	// Query names the step of an upload in parts, if it is one.
	Query string `json:"query,omitempty"`
}

// Signature makes a Request valid. It names no host, so whoever gives it cannot send the request elsewhere.
type Signature struct {
	Query  string      `json:"query"`
	Header http.Header `json:"header,omitempty"`
}

// Sign allows reading one file, or writing one that is not there yet, for a short while.
func (s *Store) Sign(r Request) (Signature, error) {
	query, err := url.ParseQuery(r.Query)
	if err != nil {
		return Signature{}, err
	}
	header := http.Header{}
	switch step := strings.TrimSpace(r.Method + " " + strings.Join(slices.Sorted(maps.Keys(query)), " ")); step {
	case "GET", "POST uploads", "PUT partNumber uploadId", "DELETE uploadId":
	case "PUT", "POST uploadId":
		header.Set("If-None-Match", "*")
	default:
		return Signature{}, fmt.Errorf("%q is not a request that is lent", step)
	}
	if r.Method == http.MethodPut {
		// Some servers obey an X-Amz-Copy-Source that nobody signed, which turns a write into a read of any
		// object. A plain write ignores this condition, and no copy meets it.
		header.Set("X-Amz-Copy-Source-If-Match", `"never"`)
	}
	if query.Has("uploadId") && query.Get("uploadId") == "" {
		return Signature{}, errors.New("the upload has no id") // and some servers would take it for the object
	}
	signed, err := s.client.PresignHeader(context.Background(), r.Method, s.at.Bucket, s.object(r.Key), signatureLife, query, header)
	if err != nil {
		return Signature{}, err
	}
	return Signature{Query: signed.RawQuery, Header: header}, nil
}

// Borrow returns a store that has no credential, and asks for a signature on each request. It can Open, Stat
// and Create. An error from sign is final.
func Borrow(at config.S3, sign func(Request) (Signature, error)) (*Store, error) {
	s := &Store{at: at, partSize: partSize, gate: &gate{}}
	for client, stall := range map[*minio.Core]time.Duration{&s.client: stall, &s.patient: longStall} {
		transport, err := newTransport(at, stall)
		if err != nil {
			return nil, err
		}
		anonymous := &credentials.Static{Value: credentials.Value{SignerType: credentials.SignatureAnonymous}}
		if client.Client, err = newClient(at, anonymous, borrower{s, sign, transport}, borrowedTries); err != nil {
			return nil, err
		}
	}
	return s, nil
}

type borrower struct {
	store *Store
	sign  func(Request) (Signature, error)
	next  http.RoundTripper
}

func (b borrower) RoundTrip(r *http.Request) (*http.Response, error) {
	object := strings.TrimPrefix(r.URL.Path, "/")
	if endpoint, _ := url.Parse(b.store.at.Endpoint); !strings.HasPrefix(r.URL.Host, b.store.at.Bucket+".") || r.URL.Host == endpoint.Host {
		object = strings.TrimPrefix(object, b.store.at.Bucket+"/")
	}
	signature, err := b.sign(Request{Method: r.Method, Key: strings.TrimPrefix(object, b.store.folder("")), Query: r.URL.RawQuery})
	if err != nil {
		return refusal(r, err)
	}
	r = r.Clone(r.Context())
	r.URL.RawQuery = signature.Query
	maps.Copy(r.Header, signature.Header)
	return b.next.RoundTrip(r)
}

// refusal answers as S3 would, since the client sends a request again after any other failure.
func refusal(r *http.Request, cause error) (*http.Response, error) {
	body, err := xml.Marshal(minio.ErrorResponse{Code: minio.AccessDenied, Message: cause.Error()})
	return &http.Response{StatusCode: http.StatusForbidden, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body)), Request: r}, err
}
