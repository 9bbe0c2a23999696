// Package complete has the values that a shell offers for an argument or a flag.
package complete

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Line is a command as far as it has been typed.
type Line struct {
	// Args are the arguments before the word that is being completed, and Typed is the start of that word.
	Args  []string
	Typed string
	// Server returns a client of a server that may or may not be running.
	Server func() (*client.Client, error)
}

// Source offers the values for one place in a command.
type Source func(context.Context, Line) ([]cobra.Completion, cobra.ShellCompDirective)

// Files leaves it to the shell.
func Files(context.Context, Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}

// Folders offers those alone.
func Folders(context.Context, Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

// Documents offers the files that may be a job, a contract or a config.
func Documents(context.Context, Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	return []cobra.Completion{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt
}

// HostSets offers each as an entry of a list of network rules.
func HostSets(ctx context.Context, line Line) ([]cobra.Completion, cobra.ShellCompDirective) {
	var sets []cobra.Completion
	for _, set := range contract.HostSets() {
		sets = append(sets, cobra.CompletionWithDesc(contract.SetPrefix+set.Name, set.About))
	}
	return words(sets...)(ctx, line)
}

func words[T ~string](all ...T) Source {
	return func(_ context.Context, line Line) (offered []cobra.Completion, _ cobra.ShellCompDirective) {
		for _, word := range all {
			if strings.HasPrefix(string(word), line.Typed) {
				offered = append(offered, string(word))
			}
		}
		return offered, cobra.ShellCompDirectiveNoFileComp
	}
}

// Flag returns the source of a flag's values, or nil. A name means the same in every command that has it.
func Flag(flag *pflag.Flag) Source {
	if source, named := map[string]Source{
		"allow":       HostSets,
		"only":        HostSets,
		"config":      Documents,
		"contract":    Contracts,
		"cwd":         nil, // it is a folder in the sandbox
		"isolation":   words(contract.Namespace, contract.GVisor, contract.MicroVM),
		"log-level":   words("debug", "info", "warn", "error"),
		"role":        words(events.Roles...),
		"signal":      words("TERM", "INT", "HUP", "KILL", "QUIT", "USR1", "USR2"),
		"snapshot":    Snapshots,
		"state":       words(events.States...),
		"waiting-for": words(events.WaitKinds...),
	}[flag.Name]; named {
		return source
	}
	placeholder, _ := pflag.UnquoteUsage(flag)
	return map[string]Source{"file": Files, "folder": Folders}[placeholder]
}
