package contract

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// Key returns the idempotency key of a resolved job, or "" if it has none. A key made from inputs
// belongs to the contract's name, or else to its job type, and never equals one that a job gave.
func (j Job) Key() string {
	key := url.Values{}
	switch {
	case j.Contract != nil && len(j.Contract.Control.IdempotencyKey) > 0:
		if j.ContractName != "" {
			key.Set("contract", j.ContractName)
		} else {
			key.Set("job_type", j.Contract.JobType)
		}
		for _, name := range j.Contract.Control.IdempotencyKey {
			key.Set("input."+name, j.Input[name])
		}
	case j.IdempotencyKey != "":
		key.Set("key", j.IdempotencyKey)
	}
	return key.Encode()
}

// keyInputs replaces each part of a key with the name of the input that it stands for.
func keyInputs[T any](c *checker, parts KeyParts, inputs map[string]T) {
	const field = controlField + ".idempotency_key"
	if len(parts) == 0 || !c.sound(field) {
		return
	}
	names := slices.Sorted(maps.Keys(inputs))
	for i, part := range parts {
		switch matches := inputsNamed(part, names); {
		case len(matches) == 0 && len(names) == 0:
			c.report(strictyaml.Index(field, i), quote(part)+" names no input", "give it under input")
		case len(matches) == 0:
			c.report(strictyaml.Index(field, i), quote(part)+" names no input", strictyaml.Suggest(part, names))
		case len(matches) > 1:
			c.report(strictyaml.Index(field, i), quote(part)+" could be "+matches[0]+" or "+matches[1], "write the input's whole name")
		case slices.Contains(parts[:i], matches[0]):
			c.report(strictyaml.Index(field, i), "names "+matches[0]+" a second time", "name each input once")
		default:
			parts[i] = matches[0]
		}
	}
}

// inputsNamed returns the input that has exactly this name, or else all that have it as a word.
func inputsNamed(part string, names []string) []string {
	if slices.Contains(names, part) {
		return []string{part}
	}
	word := "_" + underscored(part) + "_"
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !strings.Contains("_"+underscored(name)+"_", word)
	})
}
