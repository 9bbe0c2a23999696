package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/internal/surface"
)

func TestSurfaceOfCommands(t *testing.T) {
	for _, variable := range os.Environ() { // some flags take their defaults from these
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TRIPLANE_") && name != "TRIPLANE_SURFACE" {
			t.Setenv(name, "")
		}
	}
	surface.Check(t, "../../e2e/compat/testdata/commands.txt", commandFacts(newRoot()))
}

func newRoot() *cobra.Command { return (&cli{stdout: io.Discard, stderr: io.Discard}).root() }

func commandFacts(command *cobra.Command) []string {
	path := command.CommandPath()
	facts := []string{path}
	for _, alias := range command.Aliases {
		facts = append(facts, command.Parent().CommandPath()+" "+alias)
	}
	for _, word := range command.ValidArgs {
		word, _, _ = strings.Cut(word, "\t")
		facts = append(facts, path+" "+word)
	}
	for count := range 5 {
		if command.Runnable() && command.ValidateArgs(slices.Repeat([]string{"word"}, count)) == nil {
			facts = append(facts, fmt.Sprintf("%s takes %d arguments", path, count))
		}
	}
	var needed []string
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden && flag.Deprecated == "" {
			return
		}
		name := path + " --" + flag.Name
		facts = append(facts, name+" takes "+flag.Value.Type())
		if flag.Name != "slots" { // which goes by the machine's cores
			facts = append(facts, fmt.Sprintf("%s is %q by default", name, flag.DefValue))
		}
		if flag.Shorthand != "" {
			facts = append(facts, name+" is also -"+flag.Shorthand)
		}
		if command.PersistentFlags().Lookup(flag.Name) != nil {
			facts = append(facts, name+" holds for the commands below")
		}
		if flag.Annotations[cobra.BashCompOneRequiredFlag] != nil {
			needed = append(needed, flag.Name)
		}
	})
	facts = append(facts, fmt.Sprintf("%s needs the flags %v", path, needed))
	for _, sub := range command.Commands() {
		facts = append(facts, commandFacts(sub)...)
	}
	return facts
}

func TestABreakOfTheCommandsLosesAFactAndAnAdditionNone(t *testing.T) {
	lost := func(change func(list *cobra.Command)) []string {
		root := newRoot()
		list, _, _ := root.Find([]string{"list"})
		change(list)
		return surface.Lost(commandFacts(newRoot()), commandFacts(root))
	}
	for fact, change := range map[string]func(*cobra.Command){
		"triplane list":                            func(c *cobra.Command) { c.Use = "jobs" },
		"triplane list takes 0 arguments":          func(c *cobra.Command) { c.Args = cobra.ExactArgs(1) },
		"triplane list --all takes bool":           func(c *cobra.Command) { c.ResetFlags(); c.Flags().String("all", "false", "") },
		`triplane list --limit is "50" by default`: func(c *cobra.Command) { c.Flag("limit").DefValue = "20" },
		"triplane list needs the flags []":         func(c *cobra.Command) { _ = c.MarkFlagRequired("state") },
	} {
		assert.Contains(t, lost(change), fact)
	}
	assert.Empty(t, lost(func(c *cobra.Command) {
		c.Args = cobra.ArbitraryArgs
		c.Flags().Bool("newest", false, "")
		c.Parent().AddCommand(&cobra.Command{Use: "another"})
	}))
}
