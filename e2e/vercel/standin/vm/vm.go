//go:build linux

// Package vm plays a microVM with Linux namespaces: its own users, mounts, processes and network, and a
// disk that is a folder of the host. It needs root, since a machine has many users.
//
// Process 1 of a machine is this same program, which the package's init turns into the agent.
package vm

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/local/cgroup"
	"github.com/triplane-run/triplane/services/executor/local/trap"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

const (
	// firstID is the host's id for a machine's root. It lies above what distributions hand out.
	firstID = 1_910_000_000
	idCount = 1 << 16
	// userID is the default user, who may use sudo.
	userID, sudoGroup = 1000, 27
	mostProcesses     = 4096
)

// Config describes a machine.
type Config struct {
	// Disk is a folder that is empty, or holds what an earlier machine left.
	Disk string
	// Cwd is made for the default user on a new disk.
	Cwd            string
	VCPUs, MemoryM int
	Drives         []Drive
	// Network gets every connection and lookup. The machine trusts its CA, and Roots.
	Network sandbox.Gateway
	Roots   []byte
}

// Drive is a folder of the host at a path of the machine.
type Drive struct {
	Folder, Path string
	ReadOnly     bool
}

// Machine is a running VM.
type Machine struct {
	agent   *exec.Cmd
	control *net.UnixConn
	trap    *trap.Trap
	cgroups []string
}

var cgroups = sync.OnceValue(cgroup.Find)

// Boot starts a machine. It ends with this process at the latest.
func Boot(c Config) (*Machine, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("a stand-in VM has several users, which takes root: run the test with sudo")
	}
	control, agentsControl, err := socketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	handover, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(err, control.Close(), agentsControl.Close())
	}
	defer unix.Close(handover[0])
	agentsFiles := []*os.File{agentsControl, os.NewFile(uintptr(handover[1]), "handover")}

	var complaints bytes.Buffer
	ids := []syscall.SysProcIDMap{{HostID: firstID, Size: idCount}}
	m := &Machine{control: control, agent: &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{agentName}, Env: []string{"GOMAXPROCS=1"}, Dir: "/",
		Stderr: &complaints, ExtraFiles: agentsFiles,
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
			UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{}, Setsid: true,
		},
	}}
	err = m.agent.Start()
	closeAll(agentsFiles)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start a VM: %w", err), control.Close())
	}
	if err = m.limit(c); err == nil {
		err = m.furnish(c)
	}
	if err == nil {
		m.trap, err = trap.Serve(handover[0], c.Network)
	}
	if err != nil {
		m.Stop()
		return nil, fmt.Errorf("boot a VM: %w %s", err, complaints.Bytes())
	}
	return m, nil
}

// limit gives the machine its size, as far as the host has cgroups for that.
func (m *Machine) limit(c Config) error {
	group := cgroups().Plan("standin-" + rand.Text()[:10])
	m.cgroups = group.Folders
	size := contract.Resources{CPU: float64(c.VCPUs), Memory: contract.Size(c.MemoryM) * contract.MiB, Processes: mostProcesses}
	if err := errors.Join(group.Create(0), group.Limit(size)); err != nil {
		return err
	}
	capped := group.Folders
	if group.Unified {
		capped = capped[len(capped)-1:]
	}
	for _, dir := range capped {
		if err := os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(m.agent.Process.Pid)), 0); err != nil {
			return err
		}
	}
	return nil
}

// furnish hands the agent its folders, which it has no right to open, and waits until it has built its root.
func (m *Machine) furnish(c Config) error {
	plan := layout{Cwd: c.Cwd, System: systemFolders(), Drives: c.Drives, CA: c.Network.CA(), Roots: c.Roots}
	trees, err := m.trees(c, plan.System)
	defer closeAll(trees)
	if err != nil {
		return err
	}
	call, err := m.call(plan, trees)
	if err != nil {
		return err
	}
	defer call.Close()
	var ready news
	if err := json.NewDecoder(call).Decode(&ready); err != nil {
		return err
	}
	return ready.err()
}

// Stop kills every process, and returns the processor time that they used. The disk is then at rest.
func (m *Machine) Stop() time.Duration {
	_ = m.agent.Process.Kill() // it may have ended already
	_ = m.agent.Wait()         // with the signal
	m.control.Close()
	if m.trap != nil {
		m.trap.Close()
	}
	_ = cgroup.Remove(context.Background(), m.cgroups) // an empty one that stays does no harm
	return m.agent.ProcessState.UserTime() + m.agent.ProcessState.SystemTime()
}
