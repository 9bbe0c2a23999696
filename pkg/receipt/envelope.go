package receipt

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"

	"github.com/triplane-run/triplane/pkg/events"
)

// ErrSignature is an envelope that was forged, or signed with a key that the verifier was not given.
var ErrSignature = errors.New("the signature does not hold under this key")

// Message is what is signed for a payload.
func Message(payload []byte) []byte { return dsse.PAE(PayloadType, payload) }

// Envelope returns the one form that a signed payload has in a bundle. A signature covers only the
// payload, so insisting on this form is what makes any other change to the file show.
func Envelope(payload, signature []byte, key ed25519.PublicKey) ([]byte, error) {
	text, err := json.Marshal(dsse.Envelope{
		PayloadType: PayloadType,
		Payload:     base64.StdEncoding.EncodeToString(payload),
		Signatures:  []dsse.Signature{{KeyID: events.BlobOf(key).Digest, Sig: base64.StdEncoding.EncodeToString(signature)}},
	})
	return append(text, '\n'), err
}

// Open verifies an envelope, and only then parses its statement.
func Open[P Predicate](envelope []byte, key ed25519.PublicKey) (*Statement[P], error) {
	return OpenWithAny[P](envelope, Keys{key})
}

// OpenWithAny is Open for an envelope that any of the keys may have signed.
func OpenWithAny[P Predicate](envelope []byte, keys Keys) (*Statement[P], error) {
	payload, signature, err := unwrap(envelope)
	if err != nil {
		return nil, err
	}
	message := Message(payload)
	signer := slices.IndexFunc(keys, func(key ed25519.PublicKey) bool {
		return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, message, signature)
	})
	if signer < 0 {
		return nil, ErrSignature
	}
	if written, err := Envelope(payload, signature, keys[signer]); err != nil || !bytes.Equal(written, envelope) {
		return nil, errors.New("the envelope was changed after it was written")
	}
	return parse[P](payload)
}

// Peek parses an envelope's statement without verifying it.
func Peek[P Predicate](envelope []byte) (*Statement[P], error) {
	payload, _, err := unwrap(envelope)
	if err != nil {
		return nil, err
	}
	return parse[P](payload)
}

func unwrap(text []byte) (payload, signature []byte, err error) {
	var envelope dsse.Envelope
	if err := json.Unmarshal(text, &envelope); err != nil || len(envelope.Signatures) != 1 {
		return nil, nil, errors.New("not a DSSE envelope with one signature")
	}
	payload, err = envelope.DecodeB64Payload()
	if err == nil {
		signature, err = base64.StdEncoding.DecodeString(envelope.Signatures[0].Sig)
	}
	return payload, signature, err
}

func parse[P Predicate](payload []byte) (*Statement[P], error) {
	var s Statement[P]
	err := json.Unmarshal(payload, &s)
	if own := s.Predicate.Type(); later(s.PredicateType, own) {
		return nil, fmt.Errorf("it was %w: it has the type %q, and this release reads %q: upgrade triplane", events.ErrNewer, s.PredicateType, own)
	}
	if s.Type != StatementType || s.PredicateType != s.Predicate.Type() {
		return nil, fmt.Errorf("it is a statement of the type %q, not %q", s.PredicateType, s.Predicate.Type())
	}
	return &s, err
}

// later reports whether a predicate's type is a later version of another, as …/run/v2 is of …/run/v1.
func later(found, own string) bool {
	kind, ours, _ := strings.Cut(own, "/v")
	theirs, same := strings.CutPrefix(found, kind+"/v")
	a, _ := strconv.Atoi(theirs) // what is no number is no later
	b, _ := strconv.Atoi(ours)
	return same && a > b
}
