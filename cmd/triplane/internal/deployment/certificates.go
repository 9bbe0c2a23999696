package deployment

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"slices"
	"time"
)

const (
	caFile = "ca.pem"
	caKey  = "secrets/ca/key.pem"

	day = 24 * time.Hour
	// Apple's clients refuse a server's certificate that lasts longer than 825 days.
	certificateLife = 820 * day
	renewWithin     = 90 * day
	authorityLife   = 20 * 365 * day
)

// Only a node's certificate can dial a route, so that whoever holds the API's cannot join the cluster.
var (
	serves         = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	servesAndDials = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
)

// authority is the deployment's CA.
type authority struct {
	pem         []byte
	certificate *x509.Certificate
}

func (f *folder) authority() (*authority, error) {
	text, err := os.ReadFile(f.path(caFile))
	if errors.Is(err, fs.ErrNotExist) {
		text, err = f.newAuthority()
	}
	if err != nil {
		return nil, err
	}
	certificate, err := parseCertificate(text)
	if err != nil {
		return nil, f.damaged(caFile, err)
	}
	return &authority{text, certificate}, nil
}

func (f *folder) newAuthority() ([]byte, error) {
	key, err := f.key(caKey, newKey)
	if err != nil {
		return nil, err
	}
	self := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Triplane CA"}, KeyUsage: x509.KeyUsageCertSign,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	text, err := sign(self, authorityLife, key.Public(), self, key)
	if err != nil {
		return nil, err
	}
	return text, f.put(caFile, text, public)
}

// certify gives a folder key.pem and cert.pem, for some hosts and loopback. It keeps a certificate that still does.
func (f *folder) certify(ca *authority, home string, hosts []string, usage []x509.ExtKeyUsage) error {
	key, err := f.key(path.Join(home, "key.pem"), newKey)
	if err != nil {
		return err
	}
	name := path.Join(home, "cert.pem")
	hosts = slices.Compact(slices.Sorted(slices.Values(append([]string{"localhost", "127.0.0.1", "::1"}, hosts...))))
	if present, err := os.ReadFile(f.path(name)); err == nil && ca.vouchesFor(present, key.Public(), hosts) {
		return nil
	}

	// The CA's key may be kept elsewhere between runs that need it.
	signer, err := f.key(caKey, func() ([]byte, error) {
		return nil, fmt.Errorf("a new %s needs the CA's key: put it back at %s", name, f.path(caKey))
	})
	if err != nil {
		return err
	}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "Triplane " + path.Base(home)}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: usage}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	text, err := sign(leaf, certificateLife, key.Public(), ca.certificate, signer)
	if err != nil {
		return fmt.Errorf("sign %s: %w", name, err)
	}
	return f.put(name, text, public)
}

func (a *authority) vouchesFor(text []byte, key crypto.PublicKey, hosts []string) bool {
	leaf, err := parseCertificate(text)
	if err != nil {
		return false
	}
	der, err := x509.MarshalPKIXPublicKey(key)
	return err == nil && bytes.Equal(der, leaf.RawSubjectPublicKeyInfo) && leaf.CheckSignatureFrom(a.certificate) == nil &&
		time.Until(leaf.NotAfter) > renewWithin && !slices.ContainsFunc(hosts, func(host string) bool { return leaf.VerifyHostname(host) != nil })
}

func sign(c *x509.Certificate, life time.Duration, key crypto.PublicKey, issuer *x509.Certificate, signer crypto.Signer) ([]byte, error) {
	c.NotBefore, c.NotAfter = time.Now().Add(-day), time.Now().Add(life) // another machine's clock may be behind
	der, err := x509.CreateCertificate(rand.Reader, c, issuer, key, signer)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}

func parseCertificate(text []byte) (*x509.Certificate, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("it is not in PEM form")
	}
	return x509.ParseCertificate(block.Bytes)
}

func (f *folder) key(name string, create func() ([]byte, error)) (crypto.Signer, error) {
	text, err := f.secret(name, create)
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(crypto.Signer); ok {
			return key, nil
		}
	}
	return nil, f.damaged(name, errors.New("it is not a PKCS #8 key in PEM form"))
}

func newKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}
