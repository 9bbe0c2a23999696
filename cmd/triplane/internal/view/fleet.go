package view

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

// Executors prints a table of executors.
func Executors(w io.Writer, executors []events.Executor) error {
	table := newTable(w, "NAME", "STATE", "REGION", "POOL", "DRIVERS", "FREE", "TAGS")
	for _, e := range executors {
		var drivers []string
		for _, d := range e.Drivers {
			drivers = append(drivers, fmt.Sprintf("%s (%s)", d.Name, d.Isolation))
		}
		table.row(e.Name, string(e.State), e.Region, e.Pool, strings.Join(drivers, ", "), fmt.Sprintf("%d/%d", e.FreeSlots, e.Slots), strings.Join(e.Tags, ","))
	}
	return table.Flush()
}

// placement says where and on what a job runs, and what it costs.
func (s *Screen) placement(status events.Status, full bool) {
	if status.Region != "" && (full || status.Region != config.LocalRegion) {
		s.Say(Plain, "  region    %s, in the pool %s", status.Region, cmp.Or(status.Pool, config.DefaultPool))
	}
	if f := status.Failover; f != nil {
		s.Say(Yellow, "  failover  from %s, which was down, to %s", f.From, f.To)
	}
	if c := status.Cost; c != nil {
		s.Say(Plain, "  cost      %s %s (%.1f sandbox, %.1f CPU and %.1f GiB seconds)", amount(c.Amount), c.Currency, c.SandboxSeconds, c.CPUSeconds, c.GiBSeconds)
	}
	s.sandbox(status, full)
}

func (s *Screen) sandbox(status events.Status, full bool) {
	if status.Driver != "" && (full || status.Driver != config.NativeDriver) {
		line := status.Driver
		if status.Isolation != "" { // an earlier release's server does not say
			line += fmt.Sprintf(", class %s, on %s", status.Isolation, status.Runtime)
		}
		s.Say(Plain, "  sandbox   %s", line)
	}
	if image := status.Image; image != nil {
		s.Say(Plain, "  image     %s@%s", strings.TrimSuffix(image.Reference, "@"+image.Digest), image.Digest)
	}
}

// amount has two decimals, or as many as it takes to show two digits.
func amount(money float64) string {
	decimals := 2
	if money > 0 {
		decimals = max(decimals, 1-int(math.Floor(math.Log10(money))))
	}
	return strconv.FormatFloat(money, 'f', decimals, 64)
}
