package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/desk"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// reportAll stores and reports ends and checkpoints, behind the backs of the callers who have their answers.
func (s *sitting) reportAll(ctx context.Context) error {
	for {
		batch, due := s.desk.Due(ctx)
		if !due {
			return nil
		}
		if err := s.send(batch); err != nil {
			return err
		}
	}
}

// send reports every end of a batch, even one whose output or changes could not be stored.
func (s *sitting) send(batch desk.Batch) (err error) {
	if len(batch.Ended) == 0 && !batch.Save {
		return nil
	}
	var news work.Activity
	for _, c := range batch.Ended {
		end, unstored := c.Store(s.files.Put)
		news.Ends, err = append(news.Ends, end), errors.Join(err, unstored)
	}
	if batch.Save && err == nil {
		news.Checkpoint, err = s.save()
	}
	if err = errors.Join(err, s.tell(news)); err == nil {
		s.desk.Logged(batch)
	}
	return err
}

func (s *sitting) tell(news work.Activity) error {
	s.heard++
	news.Executor, news.Serial, news.Base = s.name, s.heard, &events.Base{Commit: s.base.Commit, Tree: s.base.Tree}
	verdict, err := bus.Ask(s.shift.reporting, s.bus, bus.ProgressSubject(s.job), work.Report{Turn: s.order.Turn, Activity: &news})
	if err == nil && !verdict.Proceed {
		return errors.New("the job is no longer this executor's")
	}
	return err
}

// save stores what has changed since the last checkpoint.
func (s *sitting) save() (*events.Checkpoint, error) {
	stored, err := s.layers.Write(func(w io.Writer) error { return s.box.Changes(s.shift.reporting, w) })
	if errors.Is(err, sandbox.ErrTooLarge) {
		return nil, failure(events.ReasonOutOfDisk, "what %s wrote cannot be kept within the disk limit of %s: %s", s.run.Name, s.resources.Disk, s.redactor.String(err.Error()))
	}
	if err != nil {
		return nil, fmt.Errorf("store a checkpoint: %w", err)
	}
	if stored.Size == 0 {
		return &events.Checkpoint{Layer: stored}, nil
	}
	all := append(slices.Clip(s.own), stored)
	from := mergeFrom(all)
	if from < len(s.own) {
		if stored, err = s.layers.Write(func(w io.Writer) error { return layer.Squash(w, layersIn(s.layers, all[from:]), nil) }); err != nil {
			return nil, fmt.Errorf("merge checkpoints: %w", err)
		}
	}
	checkpoint := &events.Checkpoint{Layer: stored, Replaces: len(s.own) - from}
	all[from] = stored
	s.own = all[:from+1]
	return checkpoint, nil
}

// mergeFrom returns the first of the layers to be made one with the last. It keeps their number small, and leaves
// a large one alone until those over it are half its size, so that no byte is copied often.
func mergeFrom(layers []events.Blob) int {
	const most = 16
	from := len(layers) - 1
	if len(layers) <= most {
		return from
	}
	for size := layers[from].Size; from > 0 && (from > most/2 || layers[from-1].Size <= 2*size); size += layers[from].Size {
		from--
	}
	return from
}
