package executor

import (
	"errors"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway"
)

// online puts a command's network policy in force while it runs, and stores each decision.
func (a *assignment) online(order *work.Order, run *events.Run, command func() error) error {
	log := a.newNetworkLog(run)
	step := gateway.Step{Name: run.Name, Try: run.Try, Network: order.Step.Network, Granted: order.Granted}
	if err := a.box.network.Begin(step, log); err != nil {
		return err
	}
	_, commandErr := a.box.mirror(a.ctx)
	if commandErr == nil {
		commandErr = command()
	}
	var endErr, storeErr error
	run.Blocked, endErr = a.box.network.End()
	if commandErr == nil && !a.stopped() { // or else the box is about to go
		_, commandErr = a.box.mirror(a.ctx)
	}
	run.Remote = a.box.origin()
	for i := range run.Blocked {
		run.Blocked[i].OfflineCheck = run.Stage == events.StageCheck && step.Network != nil && len(step.Network.Allow) == 0
	}
	run.Network, storeErr = a.files.PutBytes(log.close())
	return errors.Join(commandErr, endErr, storeErr)
}

func (a *assignment) newNetworkLog(run *events.Run) *networkLog {
	return &networkLog{store: func(n int, part []byte) error {
		_, err := a.files.PutNamed(work.NetworkPart(run.Name, run.Try, n), part)
		return err
	}}
}

// networkLog stores decisions in parts as they come, so that a command which is lost with its executor
// has still been recorded. The gateway bounds how many there are.
type networkLog struct {
	store func(n int, part []byte) error

	mu sync.Mutex
	// lines[:stored] are in the first parts.
	lines         []byte
	stored, parts int
	timer         *time.Timer
	closed        bool
	err           error
}

const storeAfter = 500 * time.Millisecond

// Write takes whole lines. Once a part could not be stored it fails, which closes the gateway.
func (l *networkLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, p...)
	if l.timer == nil {
		l.timer = time.AfterFunc(storeAfter, l.flush)
	}
	return len(p), l.err
}

func (l *networkLog) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.err != nil {
		return
	}
	l.err = l.store(l.parts, l.lines[l.stored:])
	l.stored, l.parts, l.timer = len(l.lines), l.parts+1, nil
}

func (l *networkLog) close() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.lines
}
