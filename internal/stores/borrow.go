package stores

import (
	"context"
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/blob/s3"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

// LendSubject reaches a scheduler, by core NATS. It takes an Application, and answers a Loan.
const LendSubject = "triplane.lend"

// lendPatience is how long an executor waits for a scheduler, before the file counts as out of reach.
const lendPatience = time.Minute

// Application asks for one request to S3 to be signed.
//
// Executors share a NATS user, so any of them can give another's name, and overhear another's answers.
// Hence each has a key of its own, whose mark ends its name, and the answer is sealed to that key.
type Application struct {
	Request   s3.Request `json:"request"`
	PublicKey []byte     `json:"public_key"`
	// Job is the one that needs a file of an imported image. Any other file's key says whose it is.
	Job events.Ref `json:"job,omitzero"`
}

// Loan answers an Application. With a Problem it may be made again, and with a Refusal there is no point.
type Loan struct {
	Sealed  []byte `json:"sealed,omitempty"`
	Problem string `json:"problem,omitempty"`
	Refusal string `json:"refusal,omitempty"`
}

var kem, kdf, aead = hpke.DHKEM(ecdh.X25519()), hpke.HKDFSHA256(), hpke.AES128GCM()

// Borrowing returns the blob stores of an executor, which holds no credential for S3 and reaches no evidence.
func Borrowing(c *config.Config, blobs string, b *bus.Bus) (*Set, error) {
	s := newSet(blobs)
	s.borrowed = map[string]func(events.Ref) blob.Bucket{}
	for name, store := range c.Stores.Blobs {
		if store.S3 != nil && s.key == nil {
			var err error
			if s.key, err = kem.GenerateKey(); err != nil {
				return nil, err
			}
		}
		open := func(job events.Ref) blob.Bucket {
			return blob.New(s.scratch, place(store, func(at config.S3) (*s3.Store, error) {
				return s3.Borrow(at, func(r s3.Request) (s3.Signature, error) { return s.borrow(b, r, job) })
			}))
		}
		if s.blobs[name] = open(events.Ref{}); store.S3 != nil {
			s.borrowed[name] = open
		}
	}
	return s, nil
}

// Borrows reports whether the Set reaches the named blob store only for the jobs that its executor holds.
func (s *Set) Borrows(store string) bool { return s.borrowed[store] != nil }

// ImageFor is Image for an executor that holds the job. It may make a client for S3, so call it only to read.
func (s *Set) ImageFor(job events.Ref, image events.Image) blob.Bucket {
	if open := s.borrowed[image.Store]; open != nil {
		return Blobs{open(job)}.Image(job.Tenant, image.Digest)
	}
	return s.Image(job.Tenant, image)
}

// Mark ends an executor's name. It is the fingerprint of the Set's key or, if it needs none, random.
func (s *Set) Mark() string {
	if s.key == nil {
		return events.NewID()[:6]
	}
	return mark(s.key.PublicKey().Bytes())
}

func mark(publicKey []byte) string {
	sum := sha256.Sum256(publicKey)
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:20])
}

// From reports whether only the named executor could read the answer.
func (a Application) From(executor string) bool {
	return strings.HasSuffix(executor, "-"+mark(a.PublicKey))
}

func (s *Set) borrow(b *bus.Bus, r s3.Request, job events.Ref) (s3.Signature, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lendPatience)
	defer cancel()
	for {
		call, hangUp := context.WithTimeout(ctx, 3*time.Second)
		loan, err := bus.Call[Loan](call, b, LendSubject, Application{Request: r, PublicKey: s.key.PublicKey().Bytes(), Job: job})
		hangUp()
		switch {
		case err != nil:
		case loan.Refusal != "":
			return s3.Signature{}, errors.New(loan.Refusal)
		case loan.Problem != "":
			err = errors.New(loan.Problem)
		default:
			text, err := hpke.Open(s.key, kdf, aead, []byte(LendSubject), loan.Sealed)
			if err != nil {
				return s3.Signature{}, err
			}
			return events.Decode[s3.Signature](text)
		}
		if b.Conn.IsClosed() || !bus.Pause(ctx, 250*time.Millisecond) {
			return s3.Signature{}, fmt.Errorf("no scheduler signed the request: %w", err)
		}
	}
}

// Lend signs a request to the named blob store. The caller has judged who may make it.
func (s *Set) Lend(store string, a Application) Loan {
	lender := s.lenders[store]
	if lender == nil {
		return Loan{Problem: fmt.Sprintf("a scheduler's config has no blob store in S3 named %q", store)}
	}
	sealed, err := seal(lender, a)
	if err != nil {
		return Loan{Refusal: err.Error()}
	}
	return Loan{Sealed: sealed}
}

func seal(lender *s3.Store, a Application) ([]byte, error) {
	key, err := kem.NewPublicKey(a.PublicKey)
	if err != nil {
		return nil, err
	}
	signature, err := lender.Sign(a.Request)
	if err != nil {
		return nil, err
	}
	text, err := events.Encode(signature)
	if err != nil {
		return nil, err
	}
	return hpke.Seal(key, kdf, aead, []byte(LendSubject), text)
}
