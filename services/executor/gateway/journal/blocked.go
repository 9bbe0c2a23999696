package journal

import (
	"slices"

	"github.com/triplane-run/triplane/pkg/events"
)

const mostBlocked = 20

// blockList holds the first distinct denials. A lookup, which has no port, stands only until a
// connection to its host says more, or needs its place.
type blockList []events.Blocked

func (list *blockList) add(d events.Decision, entry string) {
	find := func(match func(events.Blocked) bool) int { return slices.IndexFunc(*list, match) }
	denial := events.Blocked{Host: d.Host, Port: d.Port, Reason: string(d.Reason), Count: 1, Allow: entry}

	if i := find(func(b events.Blocked) bool { return b.Host == d.Host && b.Port == d.Port && b.Reason == denial.Reason }); i >= 0 {
		(*list)[i].Count++
		return
	}
	sameHost := find(func(b events.Blocked) bool { return b.Host == d.Host })
	anyLookup := find(func(b events.Blocked) bool { return b.Port == 0 })
	switch {
	case sameHost >= 0 && d.Port == 0:
	case sameHost >= 0 && (*list)[sameHost].Port == 0:
		(*list)[sameHost] = denial
	case len(*list) < mostBlocked:
		*list = append(*list, denial)
	case anyLookup >= 0 && d.Port != 0:
		*list = append(slices.Delete(*list, anyLookup, anyLookup+1), denial)
	}
}
