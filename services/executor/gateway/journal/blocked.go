package journal

import (
	"slices"

	"github.com/triplane-run/triplane/pkg/events"
)

const mostBlocked = 20

// blockList holds the first distinct denials. A lookup, which has no port, stands only until a
// connection to its host says more, or needs its place.
type blockList struct {
	listed []events.Blocked
	// more counts the denials for which there was no room.
	more int
}

func (list *blockList) add(d events.Decision, entry string) {
	find := func(match func(events.Blocked) bool) int { return slices.IndexFunc(list.listed, match) }
	denial := events.Blocked{
		Host: d.Host, Port: d.Port, Reason: string(d.Reason), Count: 1, Allow: entry, Step: d.Step, Method: d.Method, Path: d.Path,
	}

	if i := find(func(b events.Blocked) bool { return b.Host == d.Host && b.Port == d.Port && b.Reason == denial.Reason }); i >= 0 {
		list.listed[i].Count++
		return
	}
	sameHost := find(func(b events.Blocked) bool { return b.Host == d.Host })
	anyLookup := find(func(b events.Blocked) bool { return b.Port == 0 })
	switch {
	case sameHost >= 0 && d.Port == 0:
	case sameHost >= 0 && list.listed[sameHost].Port == 0:
		list.listed[sameHost] = denial
	case len(list.listed) < mostBlocked:
		list.listed = append(list.listed, denial)
	case anyLookup >= 0 && d.Port != 0:
		list.more += list.listed[anyLookup].Count
		list.listed = append(slices.Delete(list.listed, anyLookup, anyLookup+1), denial)
	default:
		list.more++
	}
}

func (list *blockList) summary() []events.Blocked {
	if list.more > 0 {
		list.listed[len(list.listed)-1].More = list.more
	}
	return list.listed
}
