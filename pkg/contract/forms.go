package contract

// This file holds the types that users write in a form of their own. Set reads the form that is one
// value, and the JSON methods use the same forms. None of them is a TextMarshaler, because msgpack
// would then store text in place of the fields.

import (
	"encoding/json"
	"strings"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// unmarshal lets encoding/json read a value just as Parse does.
func unmarshal(data []byte, target any) error {
	if string(data) == "null" {
		return nil
	}
	_, problems := strictyaml.Decode("", data, target)
	for i := range problems {
		problems[i].Line = 0 // It would count from the start of this value, not of the file.
	}
	return problems.Err()
}

// Set reads a duration.
func (d *Duration) Set(text string) (err error) {
	*d, err = ParseDuration(text)
	return err
}

// MarshalJSON writes the duration as text.
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(d.String()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (d *Duration) UnmarshalJSON(data []byte) error { return unmarshal(data, d) }

// Set reads a size.
func (s *Size) Set(text string) (err error) {
	*s, err = ParseSize(text)
	return err
}

// MarshalJSON writes the size as text.
func (s Size) MarshalJSON() ([]byte, error) { return json.Marshal(s.String()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (s *Size) UnmarshalJSON(data []byte) error { return unmarshal(data, s) }

// Set makes the command a line for the shell.
func (c *Command) Set(text string) error {
	*c = Command{Shell: text}
	return nil
}

// String returns the command as it would be typed into a shell.
func (c Command) String() string {
	if c.Shell != "" {
		return c.Shell
	}
	words := make([]string, len(c.Args))
	for i, arg := range c.Args {
		words[i] = arg
		if !madeOf(arg, alphanumeric+"_-./:,+@%=") || i == 0 && strings.Contains(arg, "=") {
			words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// MarshalJSON writes a string or a list.
func (c Command) MarshalJSON() ([]byte, error) {
	if len(c.Args) > 0 && c.Shell == "" {
		return json.Marshal(c.Args)
	}
	return json.Marshal(c.Shell)
}

// UnmarshalJSON reads a string or a list.
func (c *Command) UnmarshalJSON(data []byte) error {
	*c = Command{}
	if len(data) <= strictyaml.MaxFileSize {
		return unmarshal(data, c)
	}
	// A command that fitted its job file can be six times as long in JSON's escapes, and what we wrote must still be read.
	if data[0] == '[' {
		return json.Unmarshal(data, &c.Args)
	}
	return json.Unmarshal(data, &c.Shell)
}

// Set reads deny_all.
func (n *StepNetwork) Set(text string) error {
	if NetworkMode(text).canonical() != DenyAll {
		return Problem{
			Message: quote(text) + " is neither deny_all nor a list",
			Fix:     "write deny_all, or list the hosts in [ ]",
		}
	}
	n.Allow = nil
	return nil
}

// MarshalJSON writes deny_all or a list.
func (n StepNetwork) MarshalJSON() ([]byte, error) {
	if len(n.Allow) == 0 {
		return json.Marshal(DenyAll)
	}
	return json.Marshal(n.Allow)
}

// UnmarshalJSON reads deny_all or a list.
func (n *StepNetwork) UnmarshalJSON(data []byte) error { return unmarshal(data, n) }

// Set reads an entry of a list of rules: a host set, or what ParseNetworkRule does.
func (r *NetworkRule) Set(text string) (err error) {
	if name, named := setName(text); named {
		*r = NetworkRule{Host: text}
		_, err = findSet(name)
		return err
	}
	*r, err = ParseNetworkRule(text)
	return err
}

// MarshalJSON writes a string where one can say it all, else a map.
func (r NetworkRule) MarshalJSON() ([]byte, error) {
	if r.short() {
		return json.Marshal(r.String())
	}
	type fields NetworkRule
	return json.Marshal(fields(r))
}

// UnmarshalJSON reads a string or a map.
func (r *NetworkRule) UnmarshalJSON(data []byte) error {
	*r = NetworkRule{}
	return unmarshal(data, r)
}

const requiredInput = "required"

// Set reads the word required, or a fixed value.
func (r *InputRule) Set(text string) error {
	*r = InputRule{}
	if text != requiredInput {
		r.Fixed = &text
	}
	return nil
}

// MarshalJSON writes the word required, a fixed value or a map.
func (r InputRule) MarshalJSON() ([]byte, error) {
	type fields InputRule
	switch {
	case r.Fixed != nil && *r.Fixed == requiredInput:
		// The bare word would be read back as another rule.
		return json.Marshal(fields{Enum: []string{*r.Fixed}, Default: r.Fixed})
	case r.Fixed != nil:
		return json.Marshal(*r.Fixed)
	case !r.validates():
		return json.Marshal(requiredInput)
	}
	return json.Marshal(fields(r))
}

// UnmarshalJSON reads the word required, a fixed value or a map.
func (r *InputRule) UnmarshalJSON(data []byte) error {
	*r = InputRule{}
	return unmarshal(data, r)
}

// Set reads names joined by _plus_.
func (k *KeyParts) Set(text string) error {
	*k = strings.Split(text, "_plus_")
	return nil
}

// UnmarshalJSON reads a list, or names joined by _plus_.
func (k *KeyParts) UnmarshalJSON(data []byte) error { return unmarshal(data, k) }
