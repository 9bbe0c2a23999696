//go:build tools

package kernel

import (
	"bytes"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The kernels that this prepares are booted by the tests of the microvm driver and of cgroups. Debian's cloud
// kernel is packed with LZ4, and this is how its other ones are.
func TestToolAKernelPackedWithXZIsUnpacked(t *testing.T) {
	// The filter changes only what looks like a call.
	inner := append(vmlinux(entryNote), bytes.Repeat([]byte("\xe8\x10\x00\x00\x00"), 100)...)
	xz := exec.Command("xz", "--check=crc32", "--x86", "--lzma2=dict=32MiB")
	xz.Stdin = bytes.NewReader(inner)
	payload, err := xz.Output()
	require.NoError(t, err)
	image, pvh, err := fastest(bzImage(sized(payload)))
	require.NoError(t, err)
	assert.True(t, pvh)
	assert.Equal(t, inner, image)
}
