//go:build linux

package standin

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

type pagination struct {
	Count int     `json:"count"`
	Next  *string `json:"next"`
}

// page returns the items that a call asks for, in the order of a key that is unique. A cursor is the last key
// of a page, so deleting while paging skips nothing.
func page[T any](c *call, items []T, keyOf func(T) string) ([]T, *pagination, error) {
	const largest = 50
	limit, err := strconv.Atoi(cmp.Or(c.Query.Get("limit"), "20"))
	if err != nil || limit < 1 || limit > largest {
		return nil, nil, badRequest("Invalid request: `limit` must be from 1 to %d", largest)
	}
	after, err := hex.DecodeString(c.Query.Get("cursor"))
	direction := map[string]int{"asc": 1, "desc": -1, "": -1}[c.Query.Get("sortOrder")]
	if err != nil || direction == 0 {
		return nil, nil, badRequest("Invalid request: `cursor` or `sortOrder`")
	}
	items = slices.DeleteFunc(append([]T{}, items...), func(item T) bool {
		return len(after) > 0 && direction*strings.Compare(keyOf(item), string(after)) <= 0
	})
	slices.SortFunc(items, func(a, b T) int { return direction * strings.Compare(keyOf(a), keyOf(b)) })
	if len(items) <= limit {
		return items, &pagination{Count: len(items)}, nil
	}
	return items[:limit], &pagination{Count: limit, Next: new(hex.EncodeToString([]byte(keyOf(items[limit-1]))))}, nil
}

// order reads sortBy, which is createdAt, name or one more, and namePrefix.
func (c *call) order(more string) (sortBy, prefix string, err error) {
	sortBy, prefix = cmp.Or(c.Query.Get("sortBy"), "createdAt"), c.Query.Get("namePrefix")
	if sortBy != "createdAt" && sortBy != "name" && sortBy != more {
		err = badRequest("Invalid request: `sortBy` cannot be %s", sortBy)
	} else if prefix != "" && sortBy != "name" {
		err = badRequest("Invalid request: `namePrefix` needs sortBy=name")
	}
	return sortBy, prefix, err
}

func padded(n int64) string { return fmt.Sprintf("%015d", n) }
