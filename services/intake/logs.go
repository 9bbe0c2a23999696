package intake

import (
	"cmp"
	"context"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/sealed"
)

func (s *Service) logRoutes() []Route {
	return []Route{
		{
			Pattern: "GET /v1/jobs/{id}/logs/{step}/{stream}", Need: Read, Summary: "Read a command's stdout or stderr",
			Query: map[string]Parameter{
				"follow": takes[bool]("true to keep reading until the command ends"),
				"try":    takes[int]("Which try; the latest by default"),
				"offset": takes[int]("The byte to start from"),
				"last":   takes[int]("Skip all but so many bytes of what there is so far"),
			},
			AnswerHeaders: map[string]string{
				events.TryHeader:    "The try that is sent, to name with offset after a cut",
				events.OffsetHeader: "The byte at which the answer starts",
			},
			Answer: octets, serve: s.log,
		},
	}
}

// log sends one stream of one try of a command, byte for byte: from its executor while it runs, and from
// the store afterwards.
func (s *Service) log(w http.ResponseWriter, r *http.Request) error {
	j, err := s.job(r)
	if err != nil {
		return err
	}
	follow, err := switchedOn(r, "follow")
	if err != nil {
		// This route has always taken any word, and callers send such as "no".
		follow, _ = strictyaml.ParseBool(r.URL.Query().Get("follow"))
	}
	tail := work.Tail{Job: j.Ref, Name: r.PathValue("step"), Stream: r.PathValue("stream"), Wait: follow}
	if step, _ := j.Named(tail.Name); !step.Sandboxed() || tail.Stream != "stdout" && tail.Stream != "stderr" {
		return events.Refuse(events.NotFound, "the job has no log %s.%s", tail.Name, tail.Stream)
	}
	try, err := number(r, "try", 0)
	if err != nil {
		return err
	}
	if tail.Try = int(try); try == 0 {
		tail.Try = latestTry(j, tail.Name)
	}
	if tail.Offset, err = number(r, "offset", 0); err != nil {
		return err
	}
	last, err := number(r, "last", -1)
	if err != nil {
		return err
	}
	reader := &logReader{Service: s, tail: tail, out: flushing{w}}
	if last >= 0 {
		size, err := reader.size(r.Context())
		if err != nil {
			return err
		}
		reader.tail.Offset = max(tail.Offset, size-last)
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set(events.TryHeader, strconv.Itoa(tail.Try))
	w.Header().Set(events.OffsetHeader, strconv.FormatInt(reader.tail.Offset, 10))
	return s.follow(r.Context(), j.Ref, func(j job.Job) (again, error) {
		next, err := reader.send(r.Context(), j)
		if err == nil && next != enough {
			_, err = reader.out.Write(nil) // the headers tell a caller that a quiet stream is open
		}
		return next, err
	})
}

func latestTry(j job.Job, name string) int {
	if a := j.Assignment; a != nil && a.Task.Name == name {
		return a.Task.Try
	}
	if run := j.LastRun(name); run != nil {
		return run.Try
	}
	return 1
}

type logReader struct {
	*Service
	tail work.Tail
	out  io.Writer
}

// stored finds the log of a try that has ended.
func (l *logReader) stored(j job.Job) (events.Blob, bool) {
	switch i := slices.IndexFunc(j.Runs, func(r *events.Run) bool { return r.Name == l.tail.Name && r.Try == l.tail.Try }); {
	case i < 0:
		return events.Blob{}, false
	case l.tail.Stream == "stderr":
		return j.Runs[i].Stderr.Blob, true
	default:
		return j.Runs[i].Stdout.Blob, true
	}
}

// underWay reports whether an executor has the try that a tail asks for.
func underWay(j job.Job, tail work.Tail) bool {
	a := j.Assignment
	return a != nil && a.Task.Name == tail.Name && a.Task.Try == tail.Try
}

// size is the log's length so far. Like send, it waits for an executor that does not say.
func (l *logReader) size(ctx context.Context) (size int64, _ error) {
	probe := l.tail
	probe.Offset, probe.Wait = math.MaxInt64, false
	err := l.follow(ctx, l.tail.Job, func(j job.Job) (again, error) {
		if log, ok := l.stored(j); ok || !underWay(j, l.tail) {
			size = log.Size
			return enough, nil
		}
		call, cancel := context.WithTimeout(ctx, work.TailWait)
		defer cancel()
		chunk, unreached := bus.Call[work.Chunk](call, l.bus, work.TailSubject(j.Assignment.Executor), probe)
		if size = chunk.Size; unreached == nil && (size > 0 || !chunk.Over) {
			return enough, nil
		}
		return afterChange, nil
	})
	return size, err
}

// send passes on what there is just now.
func (l *logReader) send(ctx context.Context, j job.Job) (again, error) {
	if log, ok := l.stored(j); ok {
		return enough, l.sendLog(l.out, j, l.tail.Name+"."+l.tail.Stream, log, l.tail.Offset)
	}
	if !underWay(j, l.tail) {
		if !l.tail.Wait || j.Outcome != nil {
			return enough, nil
		}
		return afterChange, nil
	}

	call, cancel := context.WithTimeout(ctx, 2*work.TailWait)
	defer cancel()
	chunk, unreached := bus.Call[work.Chunk](call, l.bus, work.TailSubject(j.Assignment.Executor), l.tail)
	switch {
	case len(chunk.Data) > 0:
		l.tail.Offset += int64(len(chunk.Data))
		_, err := l.out.Write(chunk.Data)
		return atOnce, err
	case unreached != nil || chunk.Over:
		// The log will soon say that the command ended, or that its executor is lost.
		return afterChange, nil
	case l.tail.Wait:
		return atOnce, nil
	default:
		return enough, nil
	}
}

// sendLog sends a stored log from an offset on.
func (s *Service) sendLog(out io.Writer, j job.Job, name string, log events.Blob, offset int64) error {
	if log.Size == 0 {
		return nil
	}
	// Cleanup removes a job's own copy only after the archive has one.
	from := s.Stores.Job(j.Ref, j.Submission.Stores)
	_, unread := from.Stat(log.Digest)
	if unread == nil {
		if unread = sendRest(out, from, log, offset); !blob.Lost(unread) {
			return unread
		}
	}
	d := s.Stores.Destination(j.Submission.Stores.Evidence)
	err := sendRest(out, d.Job(j.Ref), log, offset)
	if !blob.Lost(err) {
		return err
	}
	// It is lost only if the job's own store said so too, and is not merely away.
	return cmp.Or(sealed.Expired(d, j), sealed.Damaged(name, unread))
}

// sendRest sends a blob from an offset on, and none of it if it is damaged.
func sendRest(out io.Writer, from blob.Bucket, log events.Blob, offset int64) error {
	return from.Rehearse(out, func(w io.Writer) error {
		r, err := from.Open(log.Digest)
		if err != nil {
			return err
		}
		defer r.Close()
		if _, err := io.CopyN(io.Discard, r, min(offset, log.Size)); err != nil {
			return err
		}
		_, err = io.Copy(w, r)
		return err
	})
}
