package evidence

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/receipt"
	"github.com/triplane-run/triplane/services/evidence/signer"
)

// publication is one key's place in one destination's ledger.
type publication struct{ destination, key string }

var errWrongKey = errors.New("the stored evidence was signed with another key")

// publishKey tries every destination. One that is away gets the key before anything is sealed into it.
func (s *Service) publishKey() error {
	key, err := signer.Open(s.KeyFile)
	if err != nil {
		return err
	}
	// All are asked first, so that a wrong key does not get into a destination that is new.
	for _, d := range s.Stores.Destinations() {
		if _, _, err := s.unpublished(d, key); errors.Is(err, errWrongKey) {
			return err
		}
	}
	for _, d := range s.Stores.Destinations() {
		if err := s.publish(d, key); err != nil {
			s.log.Warn().Err(err).Str("destination", d.Name).Msg("could not publish the signing key yet")
		}
	}
	return nil
}

func (s *Service) rereadKey(struct{}) struct{} {
	if err := s.publishKey(); err != nil {
		s.log.Error().Err(err).Msg("the signing key")
	}
	return struct{}{}
}

// keyFor returns the key with which to sign for a destination. The file is read each time, so a rotation
// needs no restart.
func (s *Service) keyFor(d *stores.Destination) (*signer.Signer, error) {
	key, err := signer.Reopen(s.KeyFile, s.lastKey.Load())
	if err != nil {
		return nil, err
	}
	s.lastKey.Store(key)
	return key, s.publish(d, key)
}

func (s *Service) publish(d *stores.Destination, key *signer.Signer) error {
	if _, done := s.published.Load(publication{d.Name, string(key.Public)}); done {
		return nil
	}
	for {
		missing, next, err := s.unpublished(d, key)
		if err != nil {
			return err
		}
		if len(missing) == 0 {
			break
		}
		if _, err := d.KeyLedger().Add(next, missing[:1].PEM()); err != nil {
			return err
		}
	}
	// A try that failed may have left the key in a single copy.
	ledger := d.KeyLedger().Bucket
	if err := ledger.Durable(ledger.Spread()); err != nil {
		return err
	}
	s.published.Store(publication{d.Name, string(key.Public)}, true)
	return nil
}

// unpublished lists the keys that a destination must be given for this one to be its current key. A process
// goes on with a key that it has published after another has replaced it, as in a rolling restart.
func (s *Service) unpublished(d *stores.Destination, key *signer.Signer) (missing receipt.Keys, next int, err error) {
	if _, done := s.published.Load(publication{d.Name, string(key.Public)}); done {
		return nil, 0, nil
	}
	entries, next, err := d.KeyLedger().Read()
	if err != nil {
		return nil, 0, err
	}
	var known receipt.Keys
	if len(entries) > 0 {
		if known, err = receipt.ParseKeys(bytes.Join(entries, nil)); err != nil {
			return nil, 0, fmt.Errorf("the stored public keys are damaged: %w", err)
		}
		switch current := known[len(known)-1]; {
		case current.Equal(key.Public):
			return nil, 0, nil
		case known.Has(key.Public):
			return nil, 0, fmt.Errorf("%w since the one in %s was rotated out, as is that of a backup from before a rotation: "+
				"put the newer key file in its place or, if that is lost, see `triplane key rotate --help`", errWrongKey, s.KeyFile)
		case !key.Replaces.Has(current):
			return nil, 0, fmt.Errorf("%w than the one in %s: restore that key or, if it is lost, see `triplane key rotate --help`", errWrongKey, s.KeyFile)
		}
	}
	return append(slices.DeleteFunc(slices.Clone(key.Replaces), known.Has), key.Public), next, nil
}
