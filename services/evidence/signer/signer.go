// Package signer holds the signing key. Only the evidence service links it.
package signer

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/receipt"
)

// Signer signs statements. Ed25519 is deterministic, so sealing the same thing twice gives the same bytes.
type Signer struct {
	private ed25519.PrivateKey
	Public  ed25519.PublicKey
	// Replaces lists the keys that this one was made to follow, oldest first.
	Replaces receipt.Keys
	// text is that of its file.
	text []byte
}

// New returns the text of a new key file: the private key, and after it the public keys that it replaces.
func New(replaces receipt.Keys) ([]byte, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, err
	}
	return append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), replaces.PEM()...), nil
}

// Open reads a key file.
func Open(path string) (*Signer, error) { return Reopen(path, nil) }

// Reopen returns last if the file still holds that, since to set a key up takes longer than to sign with it.
func Reopen(path string, last *Signer) (*Signer, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("the signing key: %w", err)
	}
	if last != nil && bytes.Equal(text, last.text) {
		return last, nil
	}
	if block, rest := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if private, ok := parsed.(ed25519.PrivateKey); ok {
			replaces, _ := receipt.ParseKeys(rest) // without them it replaces nothing, which the stores then refuse
			return &Signer{private: private, Public: private.Public().(ed25519.PublicKey), Replaces: replaces, text: text}, nil
		}
	}
	return nil, fmt.Errorf("%s is not an Ed25519 key in PEM form: restore it from a backup", path)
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
	return receipt.Envelope(payload, ed25519.Sign(s.private, receipt.Message(payload)), s.Public)
}
