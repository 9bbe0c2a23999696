package main

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/report"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/summary"
)

func (c *cli) report() *cobra.Command {
	command := &cobra.Command{
		Use:   "report ID|DIR",
		Short: "Write the evidence of a job, or an exported bundle, as one HTML file",
		Long: `Verify the evidence of a job, or an exported bundle, and write it as one HTML file that needs no script and no network.
If the evidence does not hold, the report says so, and the exit code is 1.`,
		Example: `  triplane evidence report $id
  triplane evidence report ./bundle --key evidence.pub -o report.html`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Bundles),
	}
	source := c.bundles(command)
	output := command.Flags().StringP("output", "o", "", "the `file` to write, or - for stdout (default report-ID.html)")
	command.RunE = func(command *cobra.Command, args []string) error {
		if c.json && *output == "-" {
			return invalid("a report is HTML: with --json, --output must name a file")
		}
		// Nothing is printed while the bundle is open, since SIGPIPE would leave a fetched one behind.
		var s *summary.Summary
		var page []byte
		err := source.open(command.Context(), args[0], func(found *summary.Summary, bundle fs.FS) (err error) {
			s = found
			page, err = report.HTML(s, bundle)
			return err
		})
		if err != nil {
			return err
		}
		if *output == "-" {
			_, err = c.stdout.Write(page)
		} else {
			err = c.saveReport(page, s, cmp.Or(*output, reportName(s)), args[0])
		}
		if err != nil {
			return err
		}
		if s.Evidence.Signature.State != summary.Verified {
			c.screen.Signature(s.Evidence.Signature)
		}
		return exitOfEvidence(s)
	}
	return command
}

// reportName lets no bundle choose a path.
func reportName(s *summary.Summary) string {
	if !events.ValidID(s.ID) {
		return "report.html"
	}
	return "report-" + s.ID + ".html"
}

func (c *cli) saveReport(page []byte, s *summary.Summary, file, source string) error {
	if liesIn(file, source) {
		return invalid("%s would lie in the bundle, which then would not verify: name another place with --output", file)
	}
	if err := os.WriteFile(file, page, 0o644); err != nil {
		return asInput(err)
	}
	return c.print(struct {
		ID        string            `json:"id"`
		File      string            `json:"file"`
		Signature summary.Signature `json:"signature"`
	}{s.ID, file, s.Evidence.Signature}, func(screen *view.Screen) { screen.Say(view.Plain, "wrote the report on %s to %s", s.ID, file) })
}

func liesIn(file, folder string) bool {
	outer, err := os.Stat(folder)
	if err != nil {
		return false
	}
	path, _ := filepath.Abs(file) // without a working directory, writing it fails too
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, outer) {
			return true
		}
	}
	return false
}
