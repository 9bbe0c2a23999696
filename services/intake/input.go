package intake

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func (s *Service) inputRoutes() []Route {
	const command = "POST /v1/jobs/{id}/commands/{number}/"
	return []Route{
		{
			Pattern: command + "input", Need: Submit, Light: true, Summary: "Give input to a command that the caller sent",
			Query: map[string]Parameter{
				"offset": takes[int]("Where the body starts in the command's input, so that what is sent twice is taken once; its end by default"),
				"end":    takes[bool]("true to end the input after the body"),
			},
			Body: octets, Answer: JSON[events.InputTaken](), serve: s.input,
		},
		{Pattern: command + "signal", Need: Submit, Summary: "Signal a command's process group", Body: JSON[events.CommandSignal](), serve: s.signalCommand},
		{Pattern: command + "resize", Need: Submit, Light: true, Summary: "Resize a command's terminal", Body: JSON[events.Window](), serve: s.resize},
	}
}

// input passes the body on piece by piece, at the pace at which the command reads.
func (s *Service) input(w http.ResponseWriter, r *http.Request) error {
	in, err := s.inputFor(r)
	if err != nil {
		return err
	}
	end, err := switchedOn(r, "end")
	if err != nil {
		return err
	}
	if in.Offset, err = number(r, "offset", -1); err != nil {
		return err
	}
	if in.Offset < 0 {
		// A piece may have to be sent again, which is harmless only at an offset.
		if in.Offset, err = s.give(r.Context(), in); err != nil {
			return err
		}
	}
	body := http.MaxBytesReader(w, r.Body, int64(s.prepare.UploadLimit(callerOf(r).Tenant)))
	for piece := make([]byte, 64*contract.KiB); ; in.Offset += int64(len(in.Data)) {
		n, err := body.Read(piece)
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return err
		}
		in.Data, in.End = piece[:n], last && end
		taken, err := s.give(r.Context(), in)
		if err != nil {
			return err
		}
		if last {
			return writeJSON(w, events.InputTaken{Offset: taken})
		}
	}
}

func (s *Service) signalCommand(w http.ResponseWriter, r *http.Request) error {
	signal, err := readJSON[events.CommandSignal](w, r, contract.KiB)
	if err != nil {
		return err
	}
	if signal.Name == "" {
		return events.Refuse(events.Invalid, "name a signal, such as TERM")
	}
	return s.nudge(w, r, func(in *work.Input) { in.Signal = signal.Name })
}

func (s *Service) resize(w http.ResponseWriter, r *http.Request) error {
	size, err := readJSON[events.Window](w, r, contract.KiB)
	if err != nil {
		return err
	}
	if size.Rows == 0 || size.Columns == 0 {
		return events.Refuse(events.Invalid, "a terminal has at least one row and one column")
	}
	return s.nudge(w, r, func(in *work.Input) { in.Resize = &size })
}

// nudge gives a command something that is not data.
func (s *Service) nudge(w http.ResponseWriter, r *http.Request, set func(*work.Input)) error {
	in, err := s.inputFor(r)
	if err != nil {
		return err
	}
	set(&in)
	if _, err := s.give(r.Context(), in); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// inputFor returns an empty Input for the command that a request's path names.
func (s *Service) inputFor(r *http.Request) (work.Input, error) {
	j, command, err := s.command(r)
	if err == nil && command.Exec == nil {
		err = events.Refuse(events.Conflict, "command %d moves files, and runs no program", command.Number)
	}
	return work.Input{Job: j.Ref, Number: command.Number, By: callerOf(r).Name, Offset: -1}, err
}

// give waits until a command has taken all of an Input, and returns how many bytes it has had.
func (s *Service) give(ctx context.Context, in work.Input) (offset int64, err error) {
	err = s.poll(ctx, in.Job, func(j job.Job) (bool, error) {
		if command, _ := j.Command(in.Number); command.End != nil || j.Outcome != nil {
			return true, events.Refuse(events.Conflict, "command %d has ended", in.Number)
		}
		if !j.Live() {
			return false, nil
		}
		taken, unreached := callExecutor[work.Taken](ctx, s.bus, work.InputSubject(j.Assignment.Executor), in)
		if taken.Refusal != nil {
			return true, taken.Refusal
		}
		offset = taken.Offset
		return unreached == nil && !taken.Gone && !taken.Again && offset >= in.Offset+int64(len(in.Data)), nil
	})
	return offset, err
}
