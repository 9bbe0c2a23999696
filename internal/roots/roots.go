// Package roots says which authorities a TLS client trusts.
package roots

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"

	"github.com/triplane-run/triplane/internal/textfile"
)

// TLS trusts the system's authorities and those in each PEM file that is named.
func TLS(caFiles ...string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	for _, caFile := range caFiles {
		if caFile == "" {
			continue
		}
		text, err := textfile.Read(caFile)
		if err != nil {
			return nil, fmt.Errorf("read the CA file: %w", err)
		}
		if config.RootCAs == nil {
			if config.RootCAs, err = x509.SystemCertPool(); err != nil {
				config.RootCAs = x509.NewCertPool()
			}
		}
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("the CA file %s holds no certificate in PEM form", caFile)
		}
	}
	return config, nil
}

// Transport is a copy of the default HTTP transport that trusts what TLS does.
func Transport(caFile string) (*http.Transport, error) {
	config, err := TLS(caFile)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = config
	return transport, err
}
