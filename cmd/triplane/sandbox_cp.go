package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/openjob"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) cp() *cobra.Command {
	return &cobra.Command{
		Use:   "cp LOCAL SANDBOX:PATH | cp SANDBOX:PATH LOCAL",
		Short: "Copy a file or a folder into a sandbox, or out of one",
		Long: `Copy as "cp -R" does: into the destination if that is a folder, and otherwise to that name. A source that ends
in /. gives only its contents. PATH is absolute, or relative to /workspace. For one file, LOCAL may be - for stdin or stdout.`,
		Example: `  triplane sandbox cp fix.patch $id:/tmp
  triplane sandbox cp $id:dist ./build`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: c.arguments(complete.Files, complete.Files),
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) error {
			from, to := parsePlace(args[0]), parsePlace(args[1])
			if (from.sandbox == "") == (to.sandbox == "") {
				return invalid("exactly one of the two must be in a sandbox, as SANDBOX:PATH; write a local name with a colon as ./a:b")
			}
			id, err := openjob.Find(ctx, api, from.sandbox+to.sandbox)
			if err != nil {
				return err
			}
			transfer := c.copyOut
			if to.sandbox != "" {
				transfer = copyIn
			}
			written, err := transfer(ctx, api, id, from.path, to.path)
			if _, local := errors.AsType[*fs.PathError](err); local || errors.Is(err, fs.ErrExist) {
				return asInput(err)
			}
			if err != nil {
				return err
			}
			return c.print(map[string]string{"id": id, "from": from.path, "to": written}, func(*view.Screen) {})
		}),
	}
}

// place is a path in a sandbox or, with no sandbox, on this machine.
type place struct{ sandbox, path string }

func parsePlace(text string) place {
	if sandbox, rest, found := strings.Cut(text, ":"); found && sandbox != "" && !strings.Contains(sandbox, "/") {
		return place{sandbox, cmp.Or(rest, ".")}
	}
	return place{path: text}
}

// nameIn is the name that a source gets in a folder. It is "." for one that stands for its contents.
func nameIn(source string) string {
	if name := path.Base(source); name != ".." && name != "/" {
		return name
	}
	return "."
}

func copyIn(ctx context.Context, api *client.Client, id, from, to string) (string, error) {
	if from == "-" {
		return to, copyStdin(ctx, api, id, to)
	}
	if _, err := os.Stat(from); err != nil {
		return "", err
	}
	if name := nameIn(from); name != "." {
		into, err := isFolder(ctx, api, id, to)
		if err != nil {
			return "", err
		}
		if into {
			to = path.Join(to, name)
		}
	}
	_, err := api.CopyIn(ctx, id, from, to)
	return to, err
}

func copyStdin(ctx context.Context, api *client.Client, id, to string) error {
	if strings.HasSuffix(to, "/") {
		return invalid("stdin has no name to take in the folder %s: name the file", to)
	}
	// It is held whole, so that it can be sent again.
	const most = contract.GiB
	content, err := io.ReadAll(io.LimitReader(os.Stdin, int64(most)+1))
	if err != nil {
		return err
	}
	if len(content) > int(most) {
		return events.Refuse(events.TooLarge, "stdin holds more than %s: copy it from a file", most)
	}
	_, err = api.WriteFile(ctx, id, to, content, 0)
	return err
}

// isFolder asks the sandbox's shell, unless the path says so itself. An image with no shell has no folders but those.
func isFolder(ctx context.Context, api *client.Client, id, p string) (bool, error) {
	if strings.HasSuffix(p, "/") || nameIn(p) == "." {
		return true, nil
	}
	probe := events.Exec{Run: contract.Command{Shell: `test -d "$TO"`}, Env: map[string]string{"TO": p}, Cwd: "/workspace"}
	status, err := api.Exec(ctx, id, "", probe, client.Streams{Sync: true})
	if err == nil && status.End != nil && status.End.Failure != nil {
		err = events.Refuse(events.Conflict, "%s", status.End.Failure.Message)
	}
	return status.State == events.Succeeded, err
}

func (c *cli) copyOut(ctx context.Context, api *client.Client, id, from, to string) (string, error) {
	if to == "-" {
		if c.json {
			return "", invalid("a file is bytes: with --json, name a local one")
		}
		return to, api.ReadFile(ctx, id, from, c.stdout)
	}
	if resolved, err := filepath.EvalSymlinks(to); err == nil {
		to = resolved
	}
	if info, err := os.Stat(to); err == nil && info.IsDir() {
		to = filepath.Join(to, nameIn(from))
	} else if strings.HasSuffix(to, "/") {
		return "", invalid("there is no folder %s", to)
	}
	return to, api.CopyOut(ctx, id, from, to)
}
