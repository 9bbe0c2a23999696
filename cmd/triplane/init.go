package main

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/deployment"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/config"
)

func (c *cli) init() *cobra.Command {
	command := &cobra.Command{
		Use:   "init DIR",
		Short: "Write the keys, certificates and config of a deployment for a team",
		Long: `Write a deployment into DIR: triplane.yaml, a config for each NATS server, a CA and certificates,
and a folder of secrets for each service and for each tenant's producers and dashboards.
Running it again adds what is new. It keeps every key, and every config file that you edited.
For a job file, see "triplane new".`,
		Example: `  triplane init team --tenant payments --tenant search
  triplane init team --tenant payments --node nats-1 --node nats-2 --node nats-3 --host api.corp.test`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Folders),
	}
	var plan deployment.Plan
	flags := command.Flags()
	flags.StringSliceVar(&plan.Tenants, "tenant", nil, "add a tenant of this `name` (default: the tenant default)")
	nodes := flags.StringSlice("node", nil, "a NATS server, as `HOST[:PORT[:ROUTE_PORT]]`; three make a cluster (default localhost:4222)")
	flags.StringSliceVar(&plan.Hosts, "host", nil, "add this `name` or address to the certificates of the API and of NATS")
	flags.StringVar(&plan.NodeDir, "node-dir", "", "the `path` at which each server will see its own folder (default: where it is now)")
	flags.StringVar(&plan.StoreDir, "store-dir", "", "the `path` at which nats-server keeps the streams (default: data, in its folder)")
	command.RunE = func(command *cobra.Command, args []string) error {
		for _, text := range *nodes {
			node, err := deployment.ParseNode(text)
			if err != nil {
				return err
			}
			plan.Nodes = append(plan.Nodes, node)
		}
		result, err := tidilyGet(command.Context(), func(context.Context) (deployment.Result, error) { return deployment.Write(args[0], plan) })
		if err != nil {
			return err
		}
		c.warnOfEdits(args[0], result)
		return c.print(result, func(s *view.Screen) { sayNextSteps(s, args[0], result) })
	}
	return command
}

func (c *cli) warnOfEdits(dir string, result deployment.Result) {
	for _, name := range result.Edited {
		c.screen.Say(view.Yellow, "%s was edited, and stays as it is", filepath.Join(dir, name))
	}
	if !slices.Contains(result.Edited, deployment.ConfigFile) {
		return
	}
	// Whoever starts a service with a faulty config hears of the faults.
	if edited, _ := config.Load(filepath.Join(dir, deployment.ConfigFile)); edited != nil {
		if missing := slices.DeleteFunc(slices.Clone(result.Tenants), edited.HasTenant); len(missing) > 0 {
			c.screen.Say(view.Yellow, "add to its tenants: %s", strings.Join(missing, ", "))
		}
	}
}

func sayNextSteps(s *view.Screen, dir string, result deployment.Result) {
	in := func(name string) string { return view.Word(filepath.Join(dir, name)) }
	if len(result.Wrote) == 0 {
		s.Say(view.Plain, "%s is up to date", dir)
		return
	}
	s.Say(view.Plain, "wrote %d files in %s, for the tenants %s", len(result.Wrote), dir, strings.Join(result.Tenants, ", "))
	if len(result.Nodes) == 1 {
		s.Say(view.Plain, "start it, or start it again:")
		s.Say(view.Plain, "  triplane up --config %s --listen 127.0.0.1:7700", in(deployment.ConfigFile))
	} else {
		s.Say(view.Plain, "start or restart each node, make the streams, and start each service:")
		s.Say(view.Plain, "  nats-server -c %s", in("nats/n1/server.conf"))
		s.Say(view.Plain, "  triplane provision --config %s", in(deployment.ConfigFile))
		s.Say(view.Plain, "  triplane serve intake --config %s --listen 127.0.0.1:7700", in(deployment.ConfigFile))
	}
	if result.NewAccounts {
		s.Say(view.Plain, "a nats-server that runs already needs a restart, or two reloads, to connect a new tenant's accounts")
	}
	s.Say(view.Plain, "then make a token:")
	s.Say(view.Plain, "  export TRIPLANE_SERVER=https://localhost:7700 TRIPLANE_CA_FILE=%s", in("ca.pem"))
	s.Say(view.Plain, "  TRIPLANE_TOKEN=$(cat %s) triplane token create ci --tenant %s --role submit", in("secrets/intake/operator.token"), result.Tenants[0])
}
