//go:build tools

package native_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/services/executor/local"
)

func TestToolThe32BitABIIsClosed(t *testing.T) {
	// Call 20 is getpid there, and writev, which is allowed, in the 64-bit table.
	output := sh(t, create(t, local.Options{}), `
		echo 'int main(void) { long r = 20; __asm__ volatile("int $0x80" : "+a"(r)); return 0; }' >a.c
		cc a.c && ./a.out; echo status $?`)
	// SIGSYS from the filter, or SIGSEGV from a kernel that has no such ABI.
	assert.Regexp(t, "status (159|139)\n", output)
}
