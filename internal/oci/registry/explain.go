package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"syscall"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/triplane-run/triplane/internal/oci"
)

// explain puts a failure in our own words. The library's may quote a token, a signed URL, or the answer of a server
// that the job's submitter could not otherwise read. Where both TLS and plain HTTP were tried, err holds both
// failures, so the order here matters.
func (r *Repository) explain(err error, s *session, what string) error {
	registry := r.name.Registry
	if own, ok := errors.AsType[*oci.Error](err); ok {
		return own
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return oci.Errorf(oci.Forbidden, "the certificate of the registry %s is not trusted (%v): the operator can give its authority as the ca_file of its entry under images.registries", registry, untrusted.Err)
	}
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		return r.refused(answer.StatusCode, s, what)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound && lookup.Name == hostOf(registry) {
		return oci.Errorf(oci.NotFound, "the name of the registry %s is not known to the server's DNS", registry)
	}
	if _, down := errors.AsType[*net.OpError](err); !down && (errors.Is(err, errPlain) || errors.Is(err, http.ErrSchemeMismatch)) {
		return oci.Errorf(oci.Forbidden, "the registry %s, or a server that it leads to, speaks only plain HTTP: the operator can allow that with plain_http under images.registries", registry)
	}
	return r.unreachable(err)
}

func (r *Repository) refused(status int, s *session, what string) error {
	registry := r.name.Registry
	switch denied := status == http.StatusUnauthorized || status == http.StatusForbidden; {
	case denied && s.anonymous:
		return oci.Errorf(oci.Denied, "the registry %s has no repository %s, or wants a login for it: check the name, or run `docker login %s` as the server's user", registry, r.name.Path, registry)
	case denied:
		return oci.Errorf(oci.Denied, "the registry %s refuses the server's login for %s: check the name, and that the login is current and may pull it", registry, r.name.Path)
	case status == http.StatusNotFound:
		return oci.Errorf(oci.NotFound, "the registry %s has no %s", registry, what)
	case status == http.StatusTooManyRequests:
		return oci.Errorf(oci.Unreachable, "the registry %s limits how much is pulled, and answers 429: wait, or log in to it", registry)
	case status == http.StatusRequestTimeout || status >= http.StatusInternalServerError:
		return oci.Errorf(oci.Unreachable, "the registry %s is in trouble, and answers %d", registry, status)
	default:
		return oci.Errorf(oci.Denied, "the registry %s answers %d when asked for the %s", registry, status, what)
	}
}

func (r *Repository) unreachable(err error) error {
	cause := "it broke off, or its answer could not be used"
	failure, _ := errors.AsType[net.Error](err)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause = errno.Error()
	} else if _, ok := errors.AsType[*net.DNSError](err); ok {
		cause = "a name could not be looked up"
	} else if errors.Is(err, context.DeadlineExceeded) || failure != nil && failure.Timeout() {
		cause = "it did not answer in time"
	}
	return oci.Errorf(oci.Unreachable, "the registry %s cannot be reached: %s", r.name.Registry, cause)
}

// unreadable leaves out the cause, which names the server's files. It is no verdict on the image: another process may
// have what this one lacks.
func unreadable(setting, registry string) error {
	return oci.Errorf(oci.Unreachable, "the operator's %s cannot be read, and the registry %s needs it: `triplane doctor` on the server says why", setting, registry)
}

// refusesRealm reports whether the library will not ask the token server that a registry names. Its error for that
// has no type, and would pass for an outage.
func refusesRealm(ctx context.Context, host name.Registry, via *way) bool {
	challenge, err := transport.Ping(ctx, host, via)
	if err != nil {
		return false
	}
	_, err = transport.FromToken(host, authn.Anonymous, via, challenge, &transport.Token{})
	return err != nil
}
