package intake

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

const maxCommandPage = 1000

var (
	theCommand    = JSON[events.CommandStatus]()
	syncParameter = takes[bool]("true to hold the command's end back until a checkpoint has its changes, or they are lost")
)

func (s *Service) commandRoutes() []Route {
	return []Route{
		{
			Pattern: "POST /v1/jobs/{id}/commands", Need: Submit, Summary: "Run a program in an open job; the Request-Id is its key",
			Query: map[string]Parameter{"follow": takes[bool]("true for its output as JSON lines, until it ends"), "sync": syncParameter},
			Body:  JSON[events.Exec](), Answer: theCommand, OtherAnswers: []Content{Lines[events.Output]()}, serve: s.exec,
		},
		{
			Pattern: "GET /v1/jobs/{id}/commands", Need: Read, Summary: "List an open job's commands, in order",
			Query:  map[string]Parameter{"after": takes[int]("Only those with a higher number"), "limit": takes[int]("At most so many, and no more than 1,000")},
			Answer: JSON[[]events.CommandStatus](), serve: s.listCommands,
		},
		{Pattern: "GET /v1/jobs/{id}/commands/{number}", Need: Read, Summary: "Get a command's status", Answer: theCommand, serve: s.commandStatus},
		{
			Pattern: "GET /v1/jobs/{id}/commands/{number}/output", Need: Read, Summary: "Read a command's output from two offsets",
			Query: map[string]Parameter{
				"stdout": takes[int]("The byte of stdout to start from"), "stderr": takes[int]("The byte of stderr to start from"),
				"follow": takes[bool]("true to keep reading until the command ends"), "sync": syncParameter,
			},
			Answer: Lines[events.Output](), serve: s.commandOutput,
		},
	}
}

func (s *Service) exec(w http.ResponseWriter, r *http.Request) error {
	follow, sync, err := twoSwitches(r, "follow", "sync")
	if err != nil {
		return err
	}
	if sync && !follow {
		return events.Refuse(events.Invalid, "sync goes with follow=true")
	}
	exec, err := readJSON[events.Exec](w, r, s.requestLimit(callerOf(r), 4*events.MaxCommandSize))
	if err != nil {
		return err
	}
	command, err := s.sendCommand(r, events.Command{Exec: &exec}, follow && !sync)
	switch {
	case err != nil:
		return err
	case !follow:
		return writeJSON(w, command.status)
	default:
		return command.stream(r.Context(), w, follow, sync)
	}
}

// sendCommand returns once a command is logged. For a caller in a hurry it reads no log, since the verdict has all
// that is needed, and does not first look whether the executor is there.
func (s *Service) sendCommand(r *http.Request, command events.Command, hurry bool) (*commandReader, error) {
	request, err := newRequest(r)
	if err != nil {
		return nil, err
	}
	if refusal := command.Check(); refusal != nil {
		return nil, refusal
	}
	request.Command = &command
	ref := events.Ref{Tenant: callerOf(r).Tenant, ID: r.PathValue("id")}
	if !events.ValidID(ref.ID) || s.SharesSecrets && len(s.Config.Credentials) > 0 {
		j, err := s.job(r)
		if err == nil {
			err = s.checkGrants(j, request)
		}
		if err != nil {
			return nil, err
		}
	}
	if !hurry {
		if err := s.awaitExecutor(r.Context(), ref); err != nil {
			return nil, err
		}
	}
	verdict, err := s.direct(r.Context(), work.Direct{Job: ref, Request: callerOf(r).Sign(request)})
	switch {
	case err != nil:
		return nil, err
	case verdict.Refusal != nil:
		return nil, verdict.Refusal
	case verdict.Command == nil:
		return nil, events.Refuse(events.Conflict, "you used the request id %q for something else in this job: give each request its own", request.ID)
	}
	return &commandReader{Service: s, status: *verdict.Command, executor: verdict.Executor, watch: work.Watch{Job: ref, Number: verdict.Command.Number}}, nil
}

// direct asks until a scheduler answers. The command's key makes that harmless.
func (s *Service) direct(ctx context.Context, d work.Direct) (work.Verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, verdictPatience)
	defer cancel()
	for {
		call, cancel := context.WithTimeout(ctx, 2*time.Second)
		verdict, unreached := bus.Call[work.Verdict](call, s.bus, work.CommandSubject, d)
		if cancel(); unreached == nil {
			return verdict, nil
		}
		if !bus.Pause(ctx, 100*time.Millisecond) {
			return verdict, events.Refuse(events.Unavailable, "no scheduler has answered; the command for the job %s may still run", d.Job.ID)
		}
	}
}

func (s *Service) listCommands(w http.ResponseWriter, r *http.Request) error {
	j, err := s.job(r)
	if err != nil {
		return err
	}
	after, err := number(r, "after", 0)
	if err != nil {
		return err
	}
	limit, err := number(r, "limit", maxCommandPage)
	if err != nil {
		return err
	}
	page := []events.CommandStatus{}
	for command := range j.Commands(int(min(after, events.MaxCommands))) {
		if len(page) == int(min(limit, maxCommandPage)) {
			break
		}
		page = append(page, shown(command))
	}
	return writeJSON(w, page)
}

func (s *Service) commandStatus(w http.ResponseWriter, r *http.Request) error {
	_, command, err := s.command(r)
	if err != nil {
		return err
	}
	return writeJSON(w, shown(command))
}

// shown is a command as its evidence has it, since whoever reads it need not be who sent it.
func shown(command events.CommandStatus) events.CommandStatus {
	if command.End != nil && command.End.Redacted != nil {
		command.Command = *command.End.Redacted
	}
	return command
}

// command returns the command that a request's path names.
func (s *Service) command(r *http.Request) (job.Job, events.CommandStatus, error) {
	j, err := s.job(r)
	if err != nil {
		return j, events.CommandStatus{}, err
	}
	n, _ := strconv.Atoi(r.PathValue("number")) // no command has the number 0
	command, ok := j.Command(n)
	if !ok {
		return j, command, events.Refuse(events.NotFound, "the job has no command %s", strictyaml.Quote(r.PathValue("number")))
	}
	return j, command, nil
}
