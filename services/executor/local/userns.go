//go:build linux && (amd64 || arm64)

package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/rootfs"
)

// identity is who the guest is on the host.
type identity struct {
	uid, gid int
	// leavesRoot is set when that is not who the executor is.
	leavesRoot bool
}

// spareIDs are what root's guests become. The first lies above the ranges that distributions give to
// users and containers. The second, nobody, is for a container that maps only 65536 ids.
var spareIDs = []int{1_900_000_000, 65534}

func chooseIdentity() (identity, error) {
	self := identity{uid: os.Geteuid(), gid: os.Getegid()}
	if self.uid != 0 {
		return self, nil
	}
	users, err := os.ReadFile("/proc/self/uid_map")
	if err != nil {
		return identity{}, fmt.Errorf("this kernel has no user namespaces, which the sandbox needs: use one built with CONFIG_USER_NS: %w", err)
	}
	groups, err := os.ReadFile("/proc/self/gid_map")
	if err != nil {
		return identity{}, err
	}
	for _, id := range spareIDs {
		if outside(string(users), id) > 0 && outside(string(groups), id) > 0 {
			return identity{uid: id, gid: id, leavesRoot: true}, nil
		}
	}
	if outside(string(users), 0) > 0 {
		return self, nil // root in name only: an ordinary user inside a namespace
	}
	return identity{}, errors.New("the executor's user namespace maps only root, and a guest never runs as root: map the id 65534 as well")
}

// outside translates an id through the text of an id map, and returns -1 if it is not mapped.
func outside(idMap string, id int) int {
	for line := range strings.Lines(idMap) {
		var inner, outer, count int
		if _, err := fmt.Sscan(line, &inner, &outer, &count); err == nil && inner <= id && id < inner+count {
			return outer + id - inner
		}
	}
	return -1
}

// namespaces asks for a user namespace in which only the guest's user exists.
func (i identity) namespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags:                 unix.CLONE_NEWUSER,
		UidMappings:                []syscall.SysProcIDMap{{ContainerID: rootfs.User, HostID: i.uid, Size: 1}},
		GidMappings:                []syscall.SysProcIDMap{{ContainerID: rootfs.User, HostID: i.gid, Size: 1}},
		GidMappingsEnableSetgroups: i.leavesRoot,
	}
}

// start starts this program in the namespaces, where it must wait for word before it relies on its ids.
//
// To map those before the exec, Go makes a full fork. That copies the executor's page tables, and then costs it a fault
// for each page that it writes. So the child borrows the executor's memory instead, and gets its ids afterwards.
func (i identity) start(cmd *exec.Cmd) error {
	if unix.Access(running, unix.R_OK) != nil {
		return cmd.Start() // the maps of a program that cannot be read belong to root once it runs
	}
	attr := cmd.SysProcAttr
	attr.Cloneflags |= unix.CLONE_VM | unix.CLONE_VFORK
	attr.UidMappings, attr.GidMappings = nil, nil
	if err := cmd.Start(); err != nil {
		return err
	}
	write := func(name, content string) error {
		return os.WriteFile(fmt.Sprintf("/proc/%d/%s", cmd.Process.Pid, name), []byte(content), 0)
	}
	var err error
	if !i.leavesRoot {
		err = write("setgroups", "deny")
	}
	err = errors.Join(err, write("uid_map", fmt.Sprintln(rootfs.User, i.uid, 1)), write("gid_map", fmt.Sprintln(rootfs.User, i.gid, 1)))
	if err != nil {
		_, _ = cmd.Process.Kill(), cmd.Wait() // err is the cause
	}
	return err
}

// probe makes a user namespace and changes a mount in it, as a box would. The child then runs what
// cannot be a program, so ENOTDIR means that all went well, and no program's start is paid for.
func probe(i identity) error {
	if errors.Is(unix.MountSetattr(-1, "", 0, &unix.MountAttr{}), unix.ENOSYS) {
		return errors.New("the sandbox needs the mount calls of Linux 5.12: upgrade the kernel, or allow them in the container's seccomp profile")
	}
	attr := i.namespaces()
	attr.Unshareflags = unix.CLONE_NEWNS
	_, err := syscall.ForkExec("/dev/null/probe", nil, &syscall.ProcAttr{Sys: attr})
	if errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return fmt.Errorf("the sandbox needs user namespaces, which are not allowed here (%w): %s", err, diagnose(func(name string) string {
		content, _ := os.ReadFile(name) // a setting that this kernel lacks is not the cause
		return strings.TrimSpace(string(content))
	}))
}

// diagnose names the likely cause of a failed probe, and its remedy.
func diagnose(read func(file string) string) string {
	switch {
	case read("/proc/sys/user/max_user_namespaces") == "0":
		return "they are turned off; run `sudo sysctl user.max_user_namespaces=15000`"
	case read("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return "they are kept for root; run `sudo sysctl kernel.unprivileged_userns_clone=1`"
	case strings.Contains(read("/proc/self/status"), "Seccomp:\t2"):
		return "a seccomp filter binds this process; start a container with `--security-opt seccomp=unconfined " +
			"--security-opt apparmor=unconfined --security-opt systempaths=unconfined`, or a service without RestrictNamespaces"
	case read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts them, as on Ubuntu 24.04; give this program an AppArmor profile with the rule `userns,`, " +
			"or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
	}
	return "a security module, a chroot or the limit user.max_user_namespaces may forbid them; `unshare --user --map-root-user --mount true` must work"
}
