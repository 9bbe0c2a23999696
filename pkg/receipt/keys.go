package receipt

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"

	"github.com/triplane-run/triplane/internal/textfile"
)

// Keys are the public keys that a verifier trusts. A deployment has one more after each rotation, and a
// job that waited through one has its run and its receipt signed by different keys.
type Keys []ed25519.PublicKey

var errNoKey = errors.New("not a public key in PEM form")

// ParseKey reads a public key in the PEM form that `triplane key` prints.
func ParseKey(text []byte) (ed25519.PublicKey, error) {
	block, _ := pem.Decode(textfile.Decode(text)) // pem would pass over a key that follows a byte-order mark
	return parseBlock(block)
}

// ParseKeys reads one or more, as `triplane key --all` prints them.
func ParseKeys(text []byte) (Keys, error) {
	var keys Keys
	for text = textfile.Decode(text); ; {
		block, rest := pem.Decode(text)
		if block == nil && len(keys) > 0 && !bytes.Contains(rest, []byte("-----BEGIN")) {
			return keys, nil
		}
		key, err := parseBlock(block)
		if err != nil {
			return nil, err
		}
		keys, text = append(keys, key), rest
	}
}

func parseBlock(block *pem.Block) (ed25519.PublicKey, error) {
	if block == nil || block.Type != "PUBLIC KEY" {
		return nil, errNoKey
	}
	parsed, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return nil, err
	}
	key, ok := parsed.(ed25519.PublicKey)
	if !ok {
		return nil, errors.New("not an Ed25519 key")
	}
	return key, nil
}

// PEM is the reverse of ParseKeys.
func (k Keys) PEM() []byte {
	var text []byte
	for _, key := range k {
		der, _ := x509.MarshalPKIXPublicKey(key) // fails only for a type that it does not know
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})...)
	}
	return text
}

// Has reports whether key is one of them.
func (k Keys) Has(key ed25519.PublicKey) bool {
	return slices.ContainsFunc(k, func(other ed25519.PublicKey) bool { return other.Equal(key) })
}
