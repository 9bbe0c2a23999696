package main

import (
	"bytes"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
)

func newCLI(out io.Writer) *cli { return &cli{stdout: out, stderr: out, screen: view.NewScreen(out)} }

var (
	invocation = regexp.MustCompile(`(?:^|[ (])triplane((?: +(?:'[^']*'|"[^"]*"|[^ |&>)'"]+))+)`)
	shellWord  = regexp.MustCompile(`'[^']*'|"[^"]*"|[^ ]+`)
)

// invocations returns the arguments of each use of triplane in some lines of shell.
func invocations(example string) (all [][]string) {
	for line := range strings.SplitSeq(example, "\n") {
		for _, match := range invocation.FindAllStringSubmatch(line, -1) {
			words := shellWord.FindAllString(match[1], -1)
			for i, word := range words {
				words[i] = strings.Trim(word, `'"`)
			}
			all = append(all, words)
		}
	}
	return all
}

// accept takes arguments as the program does, but with nothing behind its commands.
func accept(args []string) (*cobra.Command, error) {
	root := newCLI(io.Discard).root()
	walk(root, func(command *cobra.Command) {
		if command.Runnable() {
			command.RunE = func(*cobra.Command, []string) error { return nil }
		}
	})
	root.SetOut(io.Discard)
	root.SetArgs(args)
	return root.ExecuteC()
}

func TestEveryCommandHasAnExampleThatItAccepts(t *testing.T) {
	walk(newCLI(io.Discard).root(), func(command *cobra.Command) {
		own, examples := false, invocations(command.Example)
		assert.Len(t, examples, strings.Count(command.Example, "triplane ")-strings.Count(command.Example, "/triplane "), command.Example)
		for _, args := range examples {
			ran, err := accept(args)
			require.NoError(t, err, "triplane %q", args)
			own = own || strings.HasPrefix(ran.CommandPath()+" ", command.CommandPath()+" ")
		}
		assert.True(t, own, "%s has no example", command.CommandPath())
		assert.NotEmpty(t, command.Short, command.CommandPath())
	})
}

// execute runs the program in this process, and returns its exit code and all that it printed.
func execute(t *testing.T, args ...string) (int, string) {
	t.Helper()
	t.Setenv("TRIPLANE_DATA_DIR", t.TempDir())
	t.Setenv("TRIPLANE_SERVER", "")
	var out bytes.Buffer
	c := newCLI(&out)
	root := c.root()
	root.SetOut(&out)
	root.SetErr(io.Discard)
	root.SetArgs(args)
	code := c.finish(root.ExecuteContextC(t.Context()))
	return code, out.String()
}

func TestAMistakeInACommandSaysHowItIsWritten(t *testing.T) {
	for line, want := range map[string]string{
		"stauts":           `did you mean "status"?`,
		"sandbox exe":      "did you mean \"exec\"?\ntriplane: see triplane sandbox --help",
		"status":           "usage: triplane status ID",
		"logs --folow x":   `did you mean "--follow"?`,
		"list all":         "list takes no arguments",
		"completion bsh":   `did you mean "bash"?`,
		"help nope":        "see triplane --help",
		"schema jobs":      "usage: triplane schema job|contract|config",
		"run npm test":     "put -- before the command",
		"host-sets pip":    `did you mean "pypi"?`,
		"host-sets npm 80": `there is no host set named "80"`,
		"new -o a/b.yaml":  "is not the name of a file",
		"new -o job.json":  "the job is written as YAML",
	} {
		code, said := execute(t, strings.Fields(line)...)
		assert.Equal(t, 2, code, line)
		assert.Contains(t, said, want, line)
	}
}

func TestTheVersionIsAlsoAFlag(t *testing.T) {
	_, want := execute(t, "version")
	code, said := execute(t, "--version")
	assert.Zero(t, code)
	assert.Equal(t, want, said)
	assert.Regexp(t, `^triplane .*, go.*, \w+/\w+\n$`, said)
}

func TestCompletionWithNoServer(t *testing.T) {
	for line, want := range map[string]string{
		"list --state ti":        "timed_out\n:4\n",
		"run --isolation ":       "namespace\ngvisor\nmicrovm\n:4\n",
		"run --allow set:py":     "set:pypi\tpip, uv and poetry\n:4\n",
		"token create --role re": "read\nreview\n:4\n",
		"schema con":             "contract\nconfig\n:4\n",
		"run ":                   "yaml\nyml\njson\n:8\n",
		"status --config ":       "yaml\nyml\njson\n:8\n",
		"sandbox open --dir ":    ":16\n",
		"verify x --key ":        ":0\n",
		"sandbox exec --cwd ":    ":4\n",
		"status ":                ":36\n",
		"status x ":              ":4\n",
		"evidence show ":         ":16\n",
	} {
		code, said := execute(t, append([]string{cobra.ShellCompRequestCmd}, strings.Split(line, " ")...)...)
		assert.Zero(t, code, line)
		assert.Equal(t, want, said, line)
	}
}
