package evidence

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// sentByTry sorts the commands of the open step by the latest try with a run that had begun when each ended. Those
// that have not ended, or did so before any, are under 0.
func (g *gathering) sentByTry() map[int][]receipt.TraceLine {
	step, _ := g.Spec().OpenStep()
	last := cmp.Or(g.LastRun(step.Name), &events.Run{})
	tries, try := map[int]int{}, 0
	for _, e := range g.Log {
		if e.Activity != nil {
			for _, end := range e.Activity.Ends {
				tries[end.Number] = try
			}
		}
		if a := e.Position.Assignment; a != nil && a.Task.Name == step.Name && a.Task.Try <= last.Try {
			try = a.Task.Try
		}
	}
	lines := map[int][]receipt.TraceLine{}
	for sent := range g.Commands(0) {
		try := tries[sent.Number]
		lines[try] = append(lines[try], receipt.TraceLine{Step: step.Name, Try: try, Sent: &sent})
	}
	return lines
}

// outputs copies what the commands of the open step printed. A stream that is empty gets no file.
func (g *gathering) outputs() (err error) {
	for sent := range g.Commands(0) {
		if sent.End == nil {
			continue
		}
		for stream, log := range map[string]events.Log{"stdout": sent.End.Stdout, "stderr": sent.End.Stderr} {
			if log.Blob.Size > 0 {
				err = errors.Join(err, g.copy(fmt.Sprintf("%s%d.%s", receipt.CommandsDir, sent.Number, stream), log.Blob))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
