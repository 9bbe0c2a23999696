package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/starter"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
)

func (c *cli) new() *cobra.Command {
	command := &cobra.Command{
		Use:   "new [DIR]",
		Short: "Look at a project, and write a job file that runs",
		Long: `Write a commented job file for the project in DIR: a setup that fetches its dependencies, a step for your work,
and its tests as checks. It knows Go, Node, Python, Rust, Maven, Gradle, Ruby and make, and runs none of the project's code.

Beside it, .triplane/ gets the schema for editors and, if the sandbox would not see your toolchain, a config that shows it.`,
		Example: `  triplane new
  triplane new ../shop --image node:24 -o upgrade.yaml
  triplane new -o -`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.arguments(complete.Folders),
	}
	request, flags := starter.Request{Dir: ".", Local: runtime.GOOS == "linux"}, command.Flags()
	flags.StringVarP(&request.Name, "output", "o", "job.yaml", "the job file's `name` in DIR, or - to print it and write nothing")
	flags.StringVar(&request.Image, "image", "", "run in this OCI `image`, in place of this machine's tools")
	force := flags.Bool("force", false, "replace files that are there")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if len(args) > 0 {
			request.Dir = args[0]
		}
		if request.Image == "" && flags.Changed("image") {
			return invalid("--image is empty: name one, or leave the flag out")
		}
		if request.Config, err = c.config(); err != nil {
			return err
		}
		request.Local = request.Local && c.server == ""
		draft, err := tidilyGet(command.Context(), func(ctx context.Context) (*starter.Draft, error) { return starter.Plan(ctx, request) })
		if err == nil {
			err = draft.Write(*force)
		}
		if errors.Is(err, os.ErrExist) {
			return invalid("%v: give --force to replace it", err)
		}
		if err != nil {
			return asInput(err)
		}
		for _, warning := range draft.Warnings {
			c.screen.Warn(warning)
		}
		if request.Name == starter.Print && !c.json {
			_, err = io.WriteString(c.stdout, draft.Job)
			return err
		}
		return c.print(draft, func(s *view.Screen) { c.sayHowToRun(s, draft) })
	}
	return command
}

func (c *cli) sayHowToRun(s *view.Screen, draft *starter.Draft) {
	s.Say(view.Green, "✓ wrote %s, for %s", draft.File, draft.About)
	if draft.Config != "" {
		s.Say(view.Plain, "  and %s, which lets the sandbox see your tools", draft.Config)
	}
	file, apply := view.Word(draft.File), "triplane apply ID"
	if config := cmp.Or(draft.Config, c.configPath); config != "" {
		file += " --config " + view.Word(config)
	}
	if filepath.Clean(draft.Source) != "." {
		apply += ", in " + view.Word(draft.Source)
	}
	s.Say(view.Plain, "try it as it is, and then put your command in its step:")
	s.Say(view.Plain, "  triplane run %s", file)
	s.Say(view.Plain, "see what a job changed with triplane diff ID, and take it with %s", apply)
}
