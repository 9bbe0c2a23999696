package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/explain"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/contract"
)

func (c *cli) hostSets() *cobra.Command {
	return &cobra.Command{
		Use:   "host-sets [NAME...]",
		Short: "List the named sets of hosts that an allow list can take",
		Long: `List what set:NAME stands for in a list of network rules, or after --allow. A set lets a package manager
download, and not publish. These are this release's: a job gets those of the server that accepts it.`,
		Example: `  triplane host-sets
  triplane host-sets npm pypi`,
		ValidArgsFunction: c.eachArgument(complete.HostSets),
		RunE: func(_ *cobra.Command, names []string) error {
			for i, name := range names {
				names[i] = strings.TrimPrefix(name, contract.SetPrefix)
				var entry contract.NetworkRule
				if err := entry.Set(contract.SetPrefix + names[i]); err != nil {
					return asInput(err)
				}
				if len(entry.Ports) > 0 { // it was read as a host that is called set
					return invalid("there is no host set named %q", name)
				}
			}
			type hostSet struct {
				Name  string                 `json:"name"`
				About string                 `json:"about"`
				Allow []contract.NetworkRule `json:"allow"`
			}
			var sets []hostSet
			for _, set := range contract.HostSets() {
				if len(names) == 0 || slices.Contains(names, set.Name) {
					sets = append(sets, hostSet(set))
				}
			}
			return c.print(sets, func(s *view.Screen) {
				for _, set := range sets {
					s.Say(view.Bold, "%-13s %s", contract.SetPrefix+set.Name, set.About)
					for _, rule := range set.Allow {
						s.Say(view.Plain, "  %s", explain.Rule(rule))
					}
				}
			})
		},
	}
}
