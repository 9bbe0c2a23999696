package access

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
)

// selfSigned returns a certificate for loopback, and its key.
func selfSigned(t *testing.T) (certificate, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = rand.Text()
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	require.NoError(t, err)
	plain, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: plain}))
}

func TestTLSWithACertificateThatIsRenewed(t *testing.T) {
	t.Parallel()
	d := &deployment{World: harness.New(t)}
	d.Configure("tls: {cert_file: api.pem, key_file: api-key.pem}")
	assert.Contains(t, d.Run("up", "--listen=127.0.0.1:0").Exits(2).Stderr, "are not a certificate and its key")

	first, key := selfSigned(t)
	d.Write("api.pem", first)
	d.Write("api-key.pem", key)
	d.start()
	require.True(t, strings.HasPrefix(d.operator.Server, "https://"))
	user := machine(t, d.operator.Server, d.operator.Token)
	assert.Contains(t, user.Run("whoami").Exits(1).Stderr, "--ca-file")
	assert.Contains(t, user.Run("whoami", "--ca-file=nowhere.pem").Exits(2).Stderr, "nowhere.pem")
	user.Run("whoami", "--server", strings.Replace(d.operator.Server, "https", "http", 1)).Exits(1)
	user.Setenv("TRIPLANE_CA_FILE", user.Write("first.pem", first))
	user.Write("in/greeting", "hello\n")
	assert.Equal(t, "hello\n", user.Run("run", "--dir=in", "--", "cat", "greeting").Exits(0).Stdout)

	second, key := selfSigned(t)
	d.Write("api.pem", second)
	user.Run("whoami").OK() // half of a renewal changes nothing
	d.Write("api-key.pem", key)
	user.Run("whoami", "--ca-file", user.Write("second.pem", second)).OK()
	user.Run("whoami").Exits(1)
}
