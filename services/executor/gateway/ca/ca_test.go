package ca_test

import (
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/gateway/ca"
)

func TestCertificatesAreStrictlyFormed(t *testing.T) {
	authority, err := ca.New()
	require.NoError(t, err)
	block, rest := pem.Decode(authority.PEM())
	require.Empty(t, rest, "the key stays behind")
	root, err := x509.ParseCertificate(block.Bytes)
	require.NoError(t, err)
	assert.NotEmpty(t, root.SubjectKeyId)
	critical := map[string]bool{}
	for _, extension := range root.Extensions {
		critical[extension.Id.String()] = extension.Critical
	}
	keyUsage, basicConstraints := asn1.ObjectIdentifier{2, 5, 29, 15}, asn1.ObjectIdentifier{2, 5, 29, 19}
	assert.True(t, critical[keyUsage.String()] && critical[basicConstraints.String()])

	roots := x509.NewCertPool()
	roots.AddCert(root)
	for _, host := range []string{"api.test", "a_b.test", strings.Repeat("long.", 30) + "test", "192.0.2.1", "2001:db8::1"} {
		issued, err := authority.Issue(host)
		require.NoError(t, err)
		leaf, err := x509.ParseCertificate(issued.Certificate[0])
		require.NoError(t, err)
		_, err = leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, CurrentTime: time.Now().Add(-time.Hour)})
		require.NoError(t, err, host)
		assert.Equal(t, root.SubjectKeyId, leaf.AuthorityKeyId)
		assert.NotEmpty(t, leaf.SubjectKeyId)
		assert.NotEqual(t, root.SubjectKeyId, leaf.SubjectKeyId)
		assert.False(t, leaf.IsCA)
		assert.Equal(t, x509.KeyUsageDigitalSignature, leaf.KeyUsage)
		assert.LessOrEqual(t, len(leaf.Subject.CommonName), 64)
		assert.Less(t, leaf.NotAfter.Sub(leaf.NotBefore), 398*24*time.Hour)
	}
}
