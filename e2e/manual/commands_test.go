package manual

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/e2e/harness"
)

// command is what the program's help says of one.
type command struct {
	name string
	subs map[string]*command
	// flags says of each whether it takes a value.
	flags map[string]bool
}

var (
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z][a-z]`)
	helpFlag    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S)?`)
	commandLike = regexp.MustCompile(`^[a-z][a-z-]*$`)
	flagLike    = regexp.MustCompile(`^(--[a-z][\w-]*|-[a-zA-Z])(=|$)`)
)

func readHelp(w *harness.World, words []string) *command {
	help := w.Run(slices.Concat(words, []string{"--help"})...).OK()
	c := &command{name: strings.Join(append([]string{"triplane"}, words...), " "), subs: map[string]*command{}, flags: map[string]bool{}}
	_, listing, _ := strings.Cut(help, "Usage:")
	for _, flag := range helpFlag.FindAllStringSubmatch(listing, -1) {
		c.flags[flag[1]], c.flags[flag[2]] = flag[3] != "", flag[3] != ""
	}
	for _, sub := range helpCommand.FindAllStringSubmatch(listing, -1) {
		if sub[1] != "triplane" {
			c.subs[sub[1]] = readHelp(w, slices.Concat(words, sub[1:]))
		}
	}
	return c
}

// accepts checks the names of the commands and flags in what follows the program's name.
func (c *command) accepts(words []string) error {
	for i := 0; i < len(words) && words[i] != "--" && words[i] != "|"; i++ {
		if flag := flagLike.FindStringSubmatch(words[i]); flag != nil {
			takesValue, known := c.flags[flag[1]]
			if !known {
				return fmt.Errorf("%s has no flag %s", c.name, flag[1])
			}
			if takesValue && flag[2] == "" && i+1 < len(words) && !flagLike.MatchString(words[i+1]) {
				i++
			}
		} else if len(c.subs) > 0 && commandLike.MatchString(words[i]) {
			if c.subs[words[i]] == nil {
				return fmt.Errorf("%s has no command %q", c.name, words[i])
			}
			c = c.subs[words[i]]
		}
	}
	return nil
}

func (c *command) anyHas(flag string) bool {
	_, found := c.flags[flag]
	for _, sub := range c.subs {
		found = found || sub.anyHas(flag)
	}
	return found
}

// checkCall finds the program at the start of a command, or behind sudo and the like. In Compose it is called cli.
func (c *command) checkCall(words []string) error {
	for i, word := range words {
		named := path.Base(word) == "triplane" || word == "cli"
		if named && (i == 0 || i+1 < len(words) && c.subs[words[i+1]] != nil) {
			return c.accepts(words[i+1:])
		}
	}
	return nil
}

// checkSpan reads inline code, which may leave the program's name out, or be a flag alone.
func (c *command) checkSpan(text string) error {
	words := strings.Fields(strings.NewReplacer("[", "", "]", "", "…", "").Replace(text))
	if len(words) == 0 {
		return nil
	}
	if flag := flagLike.FindStringSubmatch(words[0]); flag != nil && !c.anyHas(flag[1]) {
		return fmt.Errorf("no command has the flag %s", flag[1])
	}
	if c.subs[words[0]] != nil {
		return c.accepts(words)
	}
	return c.checkCall(words)
}

func checkCommands(p page, program *command) (faults []string) {
	note := func(at place, err error) {
		if err != nil {
			faults = append(faults, at.fault("%v", err))
		}
	}
	for _, span := range p.spans {
		note(span.place, program.checkSpan(span.text))
	}
	for _, b := range p.blocks {
		if !b.shell() {
			continue
		}
		exchanges, err := b.exchanges()
		note(b.place, err)
		for _, e := range exchanges {
			for _, call := range calls(e.script) {
				var words []string
				for _, word := range call.Args {
					words = append(words, render(word))
				}
				note(b.place, program.checkCall(words))
			}
		}
	}
	return faults
}
