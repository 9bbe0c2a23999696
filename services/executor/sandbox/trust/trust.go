// Package trust makes the files and variables through which a guest's programs trust the gateway's CA.
package trust

import (
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
)

// Where a guest finds the stores.
const (
	Folder = "/etc/triplane"
	// CA holds the gateway's certificate alone, for programs that add to roots of their own.
	CA = Folder + "/ca.pem"
	// Bundle holds the gateway's certificate and the public roots, which passed-through TLS needs.
	Bundle = Folder + "/bundle.pem"
	// Java holds the same as Bundle, in the form of a JVM's cacerts.
	Java = Folder + "/cacerts"
)

var variables = map[string]string{
	"SSL_CERT_FILE":                    Bundle, // OpenSSL, Python, Go, Ruby, uv, rustls
	"AWS_CA_BUNDLE":                    Bundle,
	"CARGO_HTTP_CAINFO":                Bundle,
	"CONDA_SSL_VERIFY":                 Bundle,
	"CURL_CA_BUNDLE":                   Bundle,
	"GIT_SSL_CAINFO":                   Bundle,
	"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": Bundle,
	"HEX_CACERTS_PATH":                 Bundle,
	"HTTPLIB2_CA_CERTS":                Bundle,
	"NIX_SSL_CERT_FILE":                Bundle,
	"PIP_CERT":                         Bundle,
	"REQUESTS_CA_BUNDLE":               Bundle,
	"DENO_CERT":                        CA,
	"NODE_EXTRA_CA_CERTS":              CA, // npm, yarn, pnpm and Bun too
}

// Env returns a copy of an image's variables, with those that name the stores in place of any of its own.
func Env(image map[string]string) map[string]string {
	env := maps.Clone(image)
	maps.Copy(env, variables)
	return env
}

// Roots are the certificates that an image trusts, parsed once for all its boxes.
type Roots struct {
	bundle []byte
	java   keyStore
}

// ParseRoots reads a PEM bundle, which may be empty.
func ParseRoots(bundle []byte) Roots {
	return Roots{bundle: bundle, java: beginKeyStore(certificates(bundle))}
}

// None reports whether there are no roots.
func (r Roots) None() bool { return r.java.count == 0 }

// Heads returns how Bundle and Java begin, which is nearly all of them and is the same for any gateway.
func (r Roots) Heads() (bundle, java []byte) { return r.bundle, r.java.head }

// Tails maps each store to the rest of its content, for a gateway's certificate.
func (r Roots) Tails(ca []byte) (map[string][]byte, error) {
	certs := certificates(ca)
	if len(certs) != 1 {
		return nil, fmt.Errorf("the gateway's CA is %d certificates, and must be one", len(certs))
	}
	java, err := r.java.tail(certs[0])
	return map[string][]byte{CA: ca, Bundle: slices.Concat([]byte("\n"), ca), Java: java}, err
}

func certificates(bundle []byte) [][]byte {
	var certs [][]byte
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certs = append(certs, block.Bytes)
		}
	}
	return certs
}
