package contract

import (
	"time"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// MaxFileSize is the most bytes in a job file, and in a resolved job written as JSON.
const MaxFileSize = strictyaml.MaxFileSize

// The other limits on a job. The table in docs/limits.md states them.
const (
	maxSteps   = 1000
	maxEntries = 1000 // in a list or a map
	maxArgs    = 10000
	maxPorts   = 32 // or methods, in one rule
	maxLabels  = 64
	maxTries   = 100
	maxCount   = 1_000_000_000 // of files, lines or commits

	maxName  = 128
	maxLine  = 1024
	maxPath  = 4096
	maxValue = 100 << 10 // under the 128KiB that Linux allows one argument or variable

	// Each group of alternatives multiplies the work of matching a glob.
	maxGlobGroups = 4
	maxGlobCommas = 32
	// The work of matching an input grows with its pattern's unrolled length.
	maxPatternSteps = 2500

	maxDuration       = Duration(3650 * day)
	maxSessionSeconds = int(30 * day / time.Second)
	maxRetainDays     = 36500
	maxProcesses      = 1 << 22
	minCPU, maxCPU    = 0.01, 4096
)
