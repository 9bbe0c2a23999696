package executor

import (
	"cmp"
	"context"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway"
)

// online puts a step's network in force, with every change so far.
func (s *sitting) online(step contract.Step, try int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes = s.desk.State().Brief.Network
	err := s.box.network.Begin(gateway.Step{Name: step.Name, Try: try, Network: step.Network, Granted: s.order.Granted, Changes: s.changes}, s.log)
	if err == nil {
		_, err = s.box.mirror(s.shift.reporting)
	}
	return err
}

func (s *sitting) offline() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	blocked, err := s.box.network.End()
	s.run.Blocked = append(s.run.Blocked, blocked...)
	if err == nil && s.broken.Err() == nil && !s.abandoned() { // or else the box is about to go
		_, err = s.box.mirror(s.shift.reporting)
	}
	return err
}

// narrow applies a brief's new changes. None of them widens, since that waits for a reviewer with no sandbox.
func (s *sitting) narrow(b work.Brief) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fresh := b.Network[min(len(s.changes), len(b.Network)):]
	for _, change := range fresh {
		s.box.network.Narrow(*cmp.Or(change.Narrow, &contract.StepNetwork{}))
		s.changes = b.Network
	}
	if len(fresh) > 0 {
		s.check(s.narrowRemote())
	}
	if s.broken.Err() == nil {
		s.desk.Enforced(b.Revision)
	}
}

// narrowRemote ends every process too, since a provider does not say that it closes open connections.
func (s *sitting) narrowRemote() error {
	if changed, err := s.box.mirror(s.shift.reporting); !changed || err != nil {
		return err
	}
	s.endSpell(failure(events.ReasonStopped, "the network was narrowed, which on %s ends every process", s.Driver.Profile().Provider))
	s.spell, s.endSpell = context.WithCancelCause(s.commands)
	ctx, cancel := context.WithTimeout(s.shift.reporting, mirrorPatience)
	defer cancel()
	return s.box.KillAll(ctx)
}
