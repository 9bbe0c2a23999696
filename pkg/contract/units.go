package contract

import "time"

// Duration is written like 30s, 5m, 2h or 7d.
type Duration time.Duration

// Size is a number of bytes, written like 512MiB.
type Size int64

// Units of Size.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
)
