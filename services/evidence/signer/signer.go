// Package signer holds the signing key. Only the evidence service links it.
package signer

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/receipt"
)

const keyFile = "signing.key"

// Signer signs statements. Ed25519 is deterministic, so sealing the same thing twice gives the same bytes.
type Signer struct {
	private ed25519.PrivateKey
	public  ed25519.PublicKey
}

// Open reads the key in dir, and makes it if there is none.
func Open(dir string) (*Signer, error) {
	text, err := blob.Folder(dir).Ensure(keyFile, newKey)
	if err != nil {
		return nil, fmt.Errorf("the signing key: %w", err)
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if private, ok := parsed.(ed25519.PrivateKey); ok {
			return &Signer{private: private, public: private.Public().(ed25519.PublicKey)}, nil
		}
	}
	return nil, fmt.Errorf("%s in %s is not an Ed25519 key in PEM form: restore it from a backup", keyFile, dir)
}

func newKey() ([]byte, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
}

// PublicPEM is the key that verifies what this Signer signs.
func (s *Signer) PublicPEM() ([]byte, error) {
	der, err := x509.MarshalPKIXPublicKey(s.public)
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), err
}

// Sign returns an envelope that says predicate of the files, which map names to digests.
func Sign[P receipt.Predicate](s *Signer, files map[string]string, predicate P) ([]byte, error) {
	statement := receipt.Statement[P]{Type: receipt.StatementType, PredicateType: predicate.Type(), Predicate: predicate}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		digest := receipt.DigestSet{SHA256: strings.TrimPrefix(files[name], "sha256:")}
		statement.Subject = append(statement.Subject, receipt.Subject{Name: name, Digest: digest})
	}
	payload, err := json.Marshal(statement)
	if err != nil {
		return nil, err
	}
	return receipt.Envelope(payload, ed25519.Sign(s.private, receipt.Message(payload)), s.public)
}
