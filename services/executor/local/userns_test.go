//go:build linux && (amd64 || arm64)

package local

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDiagnoseNamesTheRemedy(t *testing.T) {
	for _, c := range []struct{ file, content, remedy string }{
		{"/proc/sys/kernel/unprivileged_userns_clone", "0", "kernel.unprivileged_userns_clone=1"},
		{"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1", "AppArmor profile"},
		{"/proc/self/status", "NoNewPrivs:\t0\nSeccomp:\t2", "seccomp=unconfined"},
		{"/proc/self/status", "Seccomp:\t0", "unshare --user"},
	} {
		assert.Contains(t, diagnose(func(file string) string { return map[string]string{c.file: c.content}[file] }), c.remedy)
	}
}

func TestOutsideTranslatesIDs(t *testing.T) {
	const rootless = "         0       1000          1\n         1     100000      65536\n"
	for id, want := range map[int]int{0: 1000, 1: 100000, 65536: 165535, 65537: -1} {
		assert.Equal(t, want, outside(rootless, id), id)
	}
}
