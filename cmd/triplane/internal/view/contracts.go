package view

import (
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Contracts prints a table of the registered contracts that can be used.
func Contracts(w io.Writer, list []events.Registered) error {
	table := newTable(w, "NAME", "SCOPE", "OWNER", "INPUTS", "CARRIES")
	for _, entry := range list {
		scope := "tenant"
		if entry.Shared {
			scope = "shared"
		}
		if entry.Contract != nil {
			table.row(entry.Name, scope, entry.Contract.Owner, openInputs(entry.Contract), strings.Join(entry.Carries, ","))
		}
	}
	return table.Flush()
}

// openInputs lists those that a job can give, with brackets round one that it need not.
func openInputs(k *contract.Contract) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(k.Input)) {
		switch rule := k.Input[name]; {
		case rule.Default != nil:
			names = append(names, "["+name+"]")
		case rule.Fixed == nil:
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}
