// Package ca is a certificate authority for one job. Its key exists only in this process's memory.
package ca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/jobmark"
)

const (
	// backdate allows for a guest whose clock is behind.
	backdate = 24 * time.Hour
	// lifetime is under the 398 days that browsers accept.
	lifetime = 365 * 24 * time.Hour
	// mostKept bounds the cache of certificates, since the guest chooses the names.
	mostKept = 256
	// longestCommonName is X.509's limit.
	longestCommonName = 64
)

// Authority issues server certificates. It is safe for concurrent use.
type Authority struct {
	key  *ecdsa.PrivateKey
	cert *x509.Certificate
	pem  []byte

	mu      sync.Mutex
	leafKey *ecdsa.PrivateKey
	issued  map[string]*tls.Certificate
}

// New makes an authority with a new key.
func New() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("making the job's CA key: %w", err)
	}
	// The name differs between jobs, because a kept trust store may hold an earlier job's CA too.
	cert, err := template(jobmark.Authority+rand.Text()[:8], key)
	if err != nil {
		return nil, err
	}
	cert.IsCA, cert.MaxPathLenZero = true, true
	cert.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	der, err := x509.CreateCertificate(rand.Reader, cert, cert, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("making the job's CA: %w", err)
	}
	return &Authority{
		key: key, cert: cert, issued: map[string]*tls.Certificate{},
		pem: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
	}, nil
}

// PEM returns the authority's certificate.
func (a *Authority) PEM() []byte { return a.pem }

// Issue returns a certificate for a name or an address.
func (a *Authority) Issue(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if cert, ok := a.issued[host]; ok {
		return cert, nil
	}
	cert, err := a.sign(host)
	if err != nil {
		return nil, fmt.Errorf("making a certificate for %s: %w", host, err)
	}
	if len(a.issued) >= mostKept {
		clear(a.issued)
	}
	a.issued[host] = cert
	return cert, nil
}

func (a *Authority) sign(host string) (_ *tls.Certificate, err error) {
	if a.leafKey == nil {
		if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, err
		}
	}
	cert, err := template(host, a.leafKey)
	if err != nil {
		return nil, err
	}
	cert.NotAfter = a.cert.NotAfter
	cert.KeyUsage, cert.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if ip := net.ParseIP(host); ip != nil {
		cert.IPAddresses = []net.IP{ip}
	} else {
		cert.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, cert, a.cert, a.leafKey.Public(), a.key)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}, nil
}

// template fills in what strict verifiers want of every certificate. The x509 package adds a random
// serial number, and the issuer's key identifier.
func template(name string, key *ecdsa.PrivateKey) (*x509.Certificate, error) {
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return nil, fmt.Errorf("encoding a public key: %w", err)
	}
	id, now := sha256.Sum256(public), time.Now()
	subject := pkix.Name{Organization: []string{"Triplane"}}
	if len(name) <= longestCommonName {
		subject.CommonName = name
	}
	return &x509.Certificate{
		Subject: subject, SubjectKeyId: id[:20], BasicConstraintsValid: true,
		NotBefore: now.Add(-backdate), NotAfter: now.Add(lifetime),
	}, nil
}
