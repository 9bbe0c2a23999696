// Triplane runs code that nobody trusts as durable jobs under a reviewed contract.
package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/services/executor/gvisor"
	"github.com/triplane-run/triplane/services/executor/microvm"
	"github.com/triplane-run/triplane/services/executor/native"
)

func main() {
	native.Init()
	gvisor.Init()
	microvm.Init()
	c := &cli{stdout: os.Stdout, stderr: os.Stderr, screen: view.NewScreen(os.Stderr)}
	command, err := c.root().ExecuteContextC(context.Background())
	os.Exit(c.finish(command, err))
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "triplane",
		Short: "Run untrusted code as durable jobs under a reviewed contract",
		Example: `  triplane run --dir . -- make test
  triplane new && triplane run job.yaml`,
		Version:      versionLine(),
		SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: c.completeFlags,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(suggestFlag)
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	flags := root.PersistentFlags()
	flags.StringVar(&c.server, "server", os.Getenv("TRIPLANE_SERVER"), "`URL` of a deployment, with its token in TRIPLANE_TOKEN (TRIPLANE_SERVER)")
	flags.StringVar(&c.dataDir, "data-dir", os.Getenv("TRIPLANE_DATA_DIR"), "`folder` of the local server (TRIPLANE_DATA_DIR; default ~/.local/share/triplane)")
	flags.StringVar(&c.configPath, "config", os.Getenv("TRIPLANE_CONFIG"), "the operator's config `file` (TRIPLANE_CONFIG)")
	flags.BoolVar(&c.json, "json", false, "print one JSON document, and nothing else, on stdout")
	flags.StringVar(&c.tenant, "tenant", os.Getenv("TRIPLANE_TENANT"), "the `name` of the tenant to act in, if you have several (TRIPLANE_TENANT)")
	flags.StringVar(&c.caFile, "ca-file", os.Getenv("TRIPLANE_CA_FILE"), "PEM `file` of a private CA to trust for --server (TRIPLANE_CA_FILE)")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	cobra.EnableCommandSorting = false
	group("Start out:", c.new(), c.hostSets(), c.schema())
	group("Run jobs:", c.run(), c.submit(), c.status(), c.wait(), c.list(), c.logs(), c.history(), c.cancel(), c.signal(), c.retry())
	group("Work interactively:", c.sandbox(), c.mcp())
	group("Review them:", c.dashboard(), c.diff(), c.apply(), c.artifact(), c.compare(), c.approve(), c.reject(), c.rerun(), c.resolve())
	group("Check evidence and files:", c.evidence(), c.verify(), c.key(), c.validate(), c.explain(), c.contracts())
	group("Operate:", c.up(), c.serve(), c.init(), c.provision(), c.token(), c.whoami(), c.executors(), c.image(), c.snapshot(), c.drive(), c.backup(), c.restore(), c.deadLetters(), c.microvm(), c.doctor(), c.health(), c.version())
	addHelp(root)
	walk(root, c.noteStart)
	return root
}
