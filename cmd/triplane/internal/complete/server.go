package complete

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/openjob"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// patience is how long a press of Tab may hold up the shell.
const patience = 5 * time.Second

// offer adds a value, with what a shell may show beside it.
type offer func(value, about string)

// ask offers what list finds on the server, in its order. A failure offers nothing: the command itself will explain it.
func ask(ctx context.Context, line Line, list func(context.Context, *client.Client, offer) error) (offered []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	api, err := line.Server()
	if err == nil {
		api.Patience = time.Nanosecond // one try
		err = list(ctx, api, func(value, about string) {
			if plain(value) && strings.HasPrefix(value, line.Typed) && !slices.Contains(line.Args, value) {
				offered = append(offered, cobra.CompletionWithDesc(value, fmt.Sprintf("%.60s", strings.Map(harmless, about))))
			}
		})
	}
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
	}
	return offered, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// plain keeps out a value that a shell would expand or take for a flag. A job chooses the names of its artifacts.
func plain(value string) bool {
	return value != "" && value[0] != '-' && !strings.ContainsFunc(value, func(r rune) bool { return harmless(r) == ' ' })
}

func harmless(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_./:@+,", r) {
		return r
	}
	return ' '
}

func jobs(ctx context.Context, line Line, filters ...client.Filter) ([]cobra.Completion, cobra.ShellCompDirective) {
	return ask(ctx, line, func(ctx context.Context, api *client.Client, add offer) error {
		for _, filter := range filters {
			filter.Search = line.Typed // so that the start of an id finds a job that is not among the latest
			found, err := api.List(ctx, filter)
			for _, job := range found {
				add(job.ID, strings.TrimSpace(string(job.State)+" "+job.Name))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Jobs offers the latest.
func Jobs(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return jobs(ctx, line, client.Filter{})
}

// Unfinished offers the jobs whose outcome is still open.
func Unfinished(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return jobs(ctx, line, client.Filter{State: events.Running}, client.Filter{State: events.Waiting}, client.Filter{State: events.Queued})
}

// Reviews offers the jobs that wait for an approval.
func Reviews(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return jobs(ctx, line, client.Filter{WaitingFor: events.ForApproval})
}

// Unresolved offers the jobs with an action that a person must settle.
func Unresolved(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return jobs(ctx, line, client.Filter{WaitingFor: events.ForResolution})
}

// Bundles offers jobs or, if none fits, folders.
func Bundles(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	if offered, directive := Jobs(ctx, line); len(offered) > 0 {
		return offered, directive
	}
	return Folders(ctx, line)
}

func steps(ctx context.Context, line Line, pick func(events.Status) []events.StepStatus) ([]cobra.Completion, cobra.ShellCompDirective) {
	return ask(ctx, line, func(ctx context.Context, api *client.Client, add offer) error {
		status, err := api.Status(ctx, line.Args[0])
		for _, step := range pick(status) {
			add(step.Name, string(step.State))
		}
		return err
	})
}

// Steps offers the setup, the steps and the checks of the job that the first argument names.
func Steps(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return steps(ctx, line, func(s events.Status) []events.StepStatus { return slices.Concat(s.Setup, s.Steps, s.Checks) })
}

// Checks offers those of the job that the first argument names.
func Checks(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return steps(ctx, line, func(s events.Status) []events.StepStatus { return s.Checks })
}

// Artifacts offers those of the job that the first argument names.
func Artifacts(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return ask(ctx, line, func(ctx context.Context, api *client.Client, add offer) error {
		file, err := api.Open(ctx, line.Args[0], receipt.RunFile)
		if err != nil {
			return err
		}
		defer file.Close()
		envelope, err := io.ReadAll(file)
		if err != nil {
			return err
		}
		run, err := receipt.Peek[receipt.Run](envelope)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(run.Predicate.Artifacts)) {
			add(name, view.Bytes(run.Predicate.Artifacts[name].Size))
		}
		return nil
	})
}

// Sandboxes offers the ids of the open jobs, and the keys of the persistent sandboxes.
func Sandboxes(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return ask(ctx, line, func(ctx context.Context, api *client.Client, add offer) error {
		rows, err := openjob.List(ctx, api)
		for _, row := range rows {
			add(row.Key, row.State)
			add(row.Job, strings.TrimSpace(row.State+" "+row.Name))
		}
		return err
	})
}

// Commands offers the numbers of those in the sandbox that the first argument names.
func Commands(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return ask(ctx, line, func(ctx context.Context, api *client.Client, add offer) error {
		id, err := openjob.Find(ctx, api, line.Args[0])
		if err != nil {
			return err
		}
		commands, err := api.Commands(ctx, id)
		for _, c := range commands {
			add(strconv.Itoa(c.Number), view.CommandLine(c.Command))
		}
		return err
	})
}

// listed offers one value for each thing that a call lists.
func listed[T any](ctx context.Context, line Line, list func(*client.Client, context.Context) ([]T, error), name func(T) (value, about string)) ([]cobra.Completion, cobra.ShellCompDirective) {
	return ask(ctx, line, func(ctx context.Context, api *client.Client, add offer) error {
		things, err := list(api, ctx)
		for _, thing := range things {
			add(name(thing))
		}
		return err
	})
}

// SandboxKeys offers those of the persistent sandboxes.
func SandboxKeys(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return listed(ctx, line, (*client.Client).Sandboxes, func(s events.Sandbox) (string, string) { return s.Key, string(s.State) })
}

// Snapshots offers their ids.
func Snapshots(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	all := func(api *client.Client, ctx context.Context) ([]events.Snapshot, error) {
		return api.Snapshots(ctx, "")
	}
	return listed(ctx, line, all, func(s events.Snapshot) (string, string) { return s.ID, s.Sandbox })
}

// Imports offers the names of the imported images.
func Imports(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return ask(ctx, line, func(ctx context.Context, api *client.Client, add offer) error {
		images, err := api.Images(ctx)
		for _, i := range images.Imported {
			add(i.Image.Reference, view.Bytes(i.Size))
		}
		return err
	})
}

// Contracts offers the names of the registered ones.
func Contracts(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return listed(ctx, line, (*client.Client).Contracts, func(r events.Registered) (string, string) { return r.Name, "" })
}

// DeadLetters offers their numbers.
func DeadLetters(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return listed(ctx, line, (*client.Client).DeadLetters, func(l events.DeadLetter) (string, string) { return strconv.FormatUint(l.ID, 10), l.Subject })
}

// Drives offers their names.
func Drives(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return listed(ctx, line, (*client.Client).Drives, func(d events.Drive) (string, string) { return d.Name, d.Size.String() })
}

// Executors offers their names.
func Executors(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return listed(ctx, line, (*client.Client).Executors, func(e events.Executor) (string, string) { return e.Name, string(e.State) })
}

// Tokens offers their ids.
func Tokens(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return listed(ctx, line, (*client.Client).Tokens, func(t events.Token) (string, string) { return t.ID, t.Holder })
}
