package intake

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/sealed"
)

func (s *Service) fileRoutes() []Route {
	path := takes[string]("Absolute, or relative to /workspace")
	key := map[string]string{events.RequestIDHeader: "The command's key. With it, sending the request twice does no harm."}
	return []Route{
		{
			Pattern: "PUT /v1/jobs/{id}/files", Need: Submit, Summary: "Write a file in an open job, or unpack a tar file there", Headers: key,
			Query: map[string]Parameter{
				"path": path, "archive": takes[bool]("true if the body is a tar file, and path the folder to unpack it in"), "sync": syncParameter,
				"mode": takes[string]("Permission bits in octal; by default those of the file that is replaced"),
			},
			Body: octets, Answer: theCommand, serve: s.writeFile,
		},
		{
			Pattern: "GET /v1/jobs/{id}/files", Need: Submit, Summary: "Read a file or a folder of an open job; this is a command too", Headers: key,
			Query:  map[string]Parameter{"path": path, "archive": takes[bool]("true for a tar file, whose names start with the last element of path")},
			Answer: octets, serve: s.readFile,
		},
	}
}

func (s *Service) writeFile(w http.ResponseWriter, r *http.Request) error {
	j, err := s.job(r)
	if err != nil {
		return err
	}
	archive, sync, err := twoSwitches(r, "archive", "sync")
	if err != nil {
		return err
	}
	query := r.URL.Query()
	mode, err := strconv.ParseUint(cmp.Or(query.Get("mode"), "0"), 8, 9)
	if err != nil {
		return events.Refuse(events.Invalid, "mode must be permission bits in octal, such as 644, not %s", strictyaml.Quote(query.Get("mode")))
	}
	// What will be refused anyway is refused before anything is stored.
	write := events.Command{Write: &events.FileWrite{Path: query.Get("path"), Content: events.BlobOf(nil), Mode: uint32(mode), Archive: archive}}
	if refusal := write.Check(); refusal != nil {
		return refusal
	}
	if _, open := j.Spec().OpenStep(); !open || j.Closed() {
		return events.Refuse(events.Conflict, "the job %s is not open, so it takes no files", j.ID)
	}
	body, err := s.uploaded(w, r, j.Tenant)
	if err != nil {
		return err
	}
	write.Write.Content, err = s.Stores.Job(j.Ref, j.Submission.Stores).Put(body)
	if err != nil {
		return err
	}
	command, err := s.sendCommand(r, write, false)
	if err == nil {
		err = command.awaitMoved(r.Context(), sync)
	}
	if err != nil {
		return err
	}
	return writeJSON(w, command.status)
}

func (s *Service) readFile(w http.ResponseWriter, r *http.Request) error {
	j, err := s.job(r)
	if err != nil {
		return err
	}
	archive, err := switchedOn(r, "archive")
	if err != nil {
		return err
	}
	path := r.URL.Query().Get("path")
	command, err := s.sendCommand(r, events.Command{Read: &events.FileRead{Path: path, Archive: archive}}, false)
	if err == nil {
		err = command.awaitMoved(r.Context(), false)
	}
	if err != nil {
		return err
	}
	content := command.status.End.Content
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(content.Size, 10))
	if content.Size == 0 {
		return nil
	}
	return sealed.Damaged(path, sendRest(w, s.Stores.Job(j.Ref, j.Submission.Stores), content, 0))
}

// fileRefusals has a code for each failure that a file itself causes. Any other is a Conflict.
var fileRefusals = map[events.Reason]events.Code{
	events.ReasonNoSuchFile: events.NotFound, events.ReasonNotPermitted: events.Forbidden, events.ReasonSecretWithheld: events.Withheld,
	events.ReasonNotAFile: events.Invalid, events.ReasonBadArchive: events.Invalid, events.ReasonTooLarge: events.TooLarge,
}

// awaitMoved waits for the end of a read or a write, and fails if that did.
func (c *commandReader) awaitMoved(ctx context.Context, sync bool) error {
	c.send = func(events.Output) error { return nil }
	err := c.read(ctx, true)
	if err == nil && sync && c.status.State == events.Succeeded {
		err = c.awaitSaved(ctx)
	}
	switch end := c.status.End; {
	case err != nil:
		return err
	case end == nil:
		return events.Refuse(events.Conflict, "the job ended first")
	case end.Failure != nil:
		return events.Refuse(cmp.Or(fileRefusals[end.Failure.Reason], events.Conflict), "%s", end.Failure.Message)
	case c.status.RolledBack:
		return events.Refuse(events.Conflict, "the sandbox was lost before the write was saved: send it again, under a new key")
	default:
		return nil
	}
}
