// Package events is Triplane's public wire format: the envelope, the subjects, the requests that a
// job takes, the entries of its log, and its status document.
package events

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/triplane-run/triplane/internal/safepack"
)

// Version is the envelope version that this release writes, and the newest that it reads.
const Version = 1

// ErrNewer marks a message that a later release wrote.
var ErrNewer = errors.New("written by a newer release of Triplane")

// The version is read before the body, whose shape depends on it.
type envelope struct {
	Version int                `json:"v"`
	Body    msgpack.RawMessage `json:"body"`
}

// Encode wraps body in a versioned msgpack envelope. Fields have the same names as in JSON.
func Encode[T any](body T) ([]byte, error) {
	inner, err := marshal(body)
	if err != nil {
		return nil, err
	}
	return marshal(envelope{Version: Version, Body: inner})
}

// Decode unwraps what Encode wrote. It first checks the size, the depth and every declared length, so
// what it allocates is bounded by a multiple of len(data), whatever data holds.
func Decode[T any](data []byte) (T, error) { return DecodeUpTo[T](safepack.MaxSize, data) }

// DecodeUpTo is Decode for a file, which may have up to size bytes and so be larger than any message.
func DecodeUpTo[T any](size int, data []byte) (T, error) {
	var (
		outer envelope
		body  T
	)
	if err := unmarshal(size, data, &outer); err != nil {
		return body, err
	}
	switch {
	case outer.Version > Version:
		return body, fmt.Errorf("envelope version %d: %w", outer.Version, ErrNewer)
	case outer.Version < 1:
		return body, errors.New("the envelope has no version")
	}
	err := unmarshal(size, outer.Body, &body)
	return body, err
}

func marshal[T any](v T) ([]byte, error) {
	var out bytes.Buffer
	encoder := msgpack.NewEncoder(&out)
	encoder.SetCustomStructTag("json")
	encoder.UseCompactInts(true)
	if err := encoder.Encode(v); err != nil {
		return nil, fmt.Errorf("encode %T: %w", v, err)
	}
	return out.Bytes(), nil
}

func unmarshal[T any](size int, data []byte, into *T) error {
	if err := safepack.UnmarshalUpTo(size, data, into); err != nil {
		return fmt.Errorf("decode %T: %w", *into, err)
	}
	return nil
}

// DeadLetter is a message that could not be handled.
type DeadLetter struct {
	ID      uint64    `json:"id"`
	Time    time.Time `json:"time"`
	Subject string    `json:"subject"`
	Error   string    `json:"error"`
	Data    []byte    `json:"data"`
}
