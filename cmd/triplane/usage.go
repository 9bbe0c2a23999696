package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// parent is a command that only holds others, and refuses a name that is none of them.
func parent(name, short string) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: showHelp}
}

func showHelp(command *cobra.Command, _ []string) error { return command.Help() }

// addHelp adds the library's help and completion commands. Left to itself it gives them no examples, and exits 0 on
// a name that they do not know.
func addHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "help":
			command.Example = "  triplane help sandbox open"
			command.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			command.Example, command.RunE = "  source <(triplane completion bash)", showHelp
			for _, shell := range command.Commands() {
				shell.Example = map[string]string{
					"bash":       "  triplane completion bash > ~/.local/share/bash-completion/completions/triplane",
					"zsh":        `  triplane completion zsh > "${fpath[1]}/_triplane"`,
					"fish":       "  triplane completion fish > ~/.config/fish/completions/triplane.fish",
					"powershell": "  triplane completion powershell | Out-String | Invoke-Expression",
				}[shell.Name()]
			}
		}
	}
}

// suggestFlag adds the nearest known name to the error about an unknown one.
func suggestFlag(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			names = append(names, "--"+flag.Name)
		}
	})
	return fmt.Errorf("%w; %s", err, strictyaml.Suggest("--"+unknown.GetSpecifiedName(), names))
}

// misuse follows a mistake in a command's arguments with how the command is written.
func misuse(command *cobra.Command, err error) error {
	problem, _, _ := strings.Cut(err.Error(), "\n")
	typed, unknown := strings.CutPrefix(problem, `unknown command "`)
	switch {
	case unknown && command.HasSubCommands():
		var names []string
		for _, sub := range command.Commands() {
			if sub.IsAvailableCommand() {
				names = append(names, sub.Name())
			}
		}
		typed, _, _ = strings.Cut(typed, `"`)
		problem += "; " + strictyaml.Suggest(typed, names)
	case unknown && command.Name() == "help":
		command = command.Root()
	case unknown:
		problem = fmt.Sprintf("%s takes no arguments", command.Name())
	case !command.HasSubCommands():
		problem += "\nusage: " + command.UseLine()
	}
	return invalid("%s\nsee %s --help", problem, command.CommandPath())
}

// asksForJSON finds the flag where the parser did not, since that stops at the first mistake.
func asksForJSON(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--json") || slices.Contains(args, "--json=true")
}
