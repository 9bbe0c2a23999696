//go:build linux && (amd64 || arm64)

package native_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/native"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

func create(t *testing.T, options local.Options) sandbox.Box {
	t.Helper()
	if options.Dir == "" {
		options.Dir = t.TempDir()
	}
	machine, err := local.Open(options)
	require.NoError(t, err)
	driver := native.New(machine)
	box, err := driver.Create(t.Context(), sandboxtest.NewSpec(driver))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, box.Destroy(context.Background())) })
	return box
}

// sh returns all the output of a script, whether or not it fails.
func sh(t *testing.T, box sandbox.Box, script string) string {
	t.Helper()
	var output bytes.Buffer
	_, err := box.Run(t.Context(), sandbox.Command{Argv: []string{"sh", "-c", script}, Dir: sandbox.Workspace, Stdout: &output, Stderr: &output})
	require.NoError(t, err)
	return output.String()
}

// toolFolder returns a folder that only its modes do not protect, under one that only its owner can enter.
func toolFolder(t *testing.T, files map[string]string) string {
	defer unix.Umask(unix.Umask(0))
	private := t.TempDir()
	require.NoError(t, os.Chmod(private, 0o700))
	for name, content := range files {
		p := filepath.Join(private, "tools", name)
		require.NoError(t, os.MkdirAll(filepath.Dir(p), 0o777))
		require.NoError(t, os.WriteFile(p, []byte(content), 0o777))
	}
	return filepath.Join(private, "tools")
}

// inNamespace reports whether the test is root of a user and mount namespace of its own. If it is not,
// it runs the test again in one.
func inNamespace(t *testing.T) bool {
	if os.Getenv("IN_NAMESPACE") != "" {
		return true
	}
	attr := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, Unshareflags: unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if os.Geteuid() == 0 {
		attr.UidMappings[0].Size, attr.GidMappings[0].Size, attr.GidMappingsEnableSetgroups = 1<<16, 1<<16, true
	}
	sandboxtest.Rerun(t, "^"+t.Name()+"$", attr, "IN_NAMESPACE=1")
	return false
}

func TestImageHasTheToolFolders(t *testing.T) {
	tools := toolFolder(t, map[string]string{"bin/greet": "#!/bin/sh\necho $LANG"})
	alias := filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(tools, alias))
	box := create(t, local.Options{Folders: []string{alias}})

	assert.Equal(t, alias+"/bin/greet\nC.UTF-8\n", sh(t, box, "command -v greet; greet"))
	assert.Contains(t, sh(t, box, "touch "+tools+"/bin/new"), "Read-only")
	var changes bytes.Buffer
	require.NoError(t, box.Changes(t.Context(), &changes))
	assert.Zero(t, changes.Len())
}

func TestImageHidesPaths(t *testing.T) {
	tools := toolFolder(t, map[string]string{"open": "open", "key": "secret", "data/key": "secret", "state/key": "secret"})
	alias := filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(tools, alias))
	box := create(t, local.Options{
		Dir: tools + "/state", Folders: []string{tools},
		Hide: []string{alias + "/data", tools + "/key", tools + "/absent", "/usr/share"},
	})
	assert.Equal(t, "open", sh(t, box, "cd "+tools+"; cat open key; ls -A data; ls -A state; ls -A /usr/share"))
	assert.Contains(t, sh(t, box, "cat /proc/mounts"), tools+"/key tmpfs ro,nosuid,nodev")
}

func TestImageSubmountsAreReadOnly(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	tools := toolFolder(t, map[string]string{"sub/covered": ""})
	require.NoError(t, unix.Mount("tmpfs", tools+"/sub", "tmpfs", 0, "mode=777"))
	t.Cleanup(func() { require.NoError(t, unix.Unmount(tools+"/sub", unix.MNT_DETACH)) })
	box := create(t, local.Options{Folders: []string{tools}})
	assert.Contains(t, sh(t, box, "touch "+tools+"/sub/new"), "Read-only")
	assert.Contains(t, sh(t, box, "cat /proc/mounts"), tools+"/sub tmpfs ro,nosuid,nodev")
}

func TestGuestIsNeverTheHostsRoot(t *testing.T) {
	if os.Geteuid() == 0 {
		groups, err := syscall.Getgroups()
		require.NoError(t, err)
		require.NoError(t, syscall.Setgroups([]int{0}))
		defer func() { require.NoError(t, syscall.Setgroups(groups)) }()
	}
	box := create(t, local.Options{})
	for _, idMap := range []string{"uid_map", "gid_map"} {
		fields := strings.Fields(sh(t, box, "cat /proc/self/"+idMap))
		require.Len(t, fields, 3)
		assert.NotEqual(t, "0", fields[1])
		assert.Equal(t, "1", fields[2])
	}
	if os.Geteuid() == 0 {
		assert.Regexp(t, `Groups:\s*\nN`, sh(t, box, "cat /proc/self/status"))
	}
}

func TestOpenNamesTheSettingThatForbidsUserNamespaces(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	// The setting belongs to the test's own user namespace.
	require.NoError(t, os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0))
	_, err := local.Open(local.Options{Dir: t.TempDir()})
	assert.ErrorContains(t, err, "sysctl user.max_user_namespaces=")
}

func TestOpenRefusesBadToolFolders(t *testing.T) {
	for _, folder := range []string{"relative", "/", "/etc", "/proc/self", "/tmp", "/bin/sh", t.TempDir() + "/absent"} {
		_, err := local.Open(local.Options{Dir: t.TempDir(), Folders: []string{folder}})
		assert.ErrorContains(t, err, folder)
	}
}
