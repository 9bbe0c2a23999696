// Package lazy puts off the making of a package's variables until they are used. Every command and every
// sandbox's agent is this one program, so each of them pays for whatever any package does as it starts.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles a pattern when it is first asked for, and panics then if it is not valid.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
