//go:build linux

package vm

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/jail"
)

const (
	agentName             = "vercel-standin-vm"
	controlFD, handoverFD = 3, 4
)

func init() {
	if os.Args[0] == agentName && os.Getpid() == 1 {
		fmt.Fprintln(os.Stderr, serve())
		syscall.Exit(1)
	}
}

// agent is process 1.
type agent struct {
	mu sync.Mutex
	// running has the call of each command, by its process.
	running map[int]*os.File
}

// stopIgnoring restores the signals that whoever started the server left ignored, as make does with one of libc's own.
func stopIgnoring() error {
	const ignored, maskSize = 1, 8
	for sig := uintptr(1); sig <= 64; sig++ {
		var action [4]uint64 // the handler comes first, and zeros are the default action
		_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, sig, 0, uintptr(unsafe.Pointer(&action)), maskSize, 0, 0)
		if errno == 0 && action[0] == ignored {
			_, _, errno = unix.RawSyscall6(unix.SYS_RT_SIGACTION, sig, uintptr(unsafe.Pointer(&[4]uint64{})), 0, maskSize, 0, 0)
		}
		if errno != 0 {
			return fmt.Errorf("restore signal %d: %w", sig, errno)
		}
	}
	return nil
}

func serve() error {
	// The server may have inherited descriptors, and passed them on.
	if err := unix.CloseRange(controlFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return err
	}
	if err := stopIgnoring(); err != nil {
		return err
	}
	call, trees, err := nextCall()
	if err != nil {
		return err
	}
	var plan layout
	if err := json.NewDecoder(call).Decode(&plan); err != nil {
		return err
	}
	err = errors.Join(plan.build(trees), jail.SetUpNetwork(true, handoverFD))
	closeAll(trees)
	if err := errors.Join(json.NewEncoder(call).Encode(newsOf(err)), call.Close()); err != nil {
		return err
	}

	a, ended := &agent{running: map[int]*os.File{}}, make(chan os.Signal, 1)
	signal.Notify(make(chan os.Signal, 1)) // no signal from inside ends process 1
	signal.Notify(ended, unix.SIGCHLD)
	go func() {
		for range ended {
			a.reap()
		}
	}()
	for {
		call, files, err := nextCall()
		if err != nil {
			return err
		}
		go a.attend(call, files)
	}
}

// attend starts a command, and passes signals on to it until the server hangs up.
func (a *agent) attend(call *os.File, files []*os.File) {
	defer call.Close()
	requests := json.NewDecoder(call)
	var c Command
	var pid int
	err := requests.Decode(&c)
	a.mu.Lock()
	if err == nil {
		pid, err = start(c, files)
	}
	closeAll(files)
	if err == nil {
		a.running[pid] = call
	}
	_ = json.NewEncoder(call).Encode(newsOf(err)) // the server has gone, and so will the agent
	a.mu.Unlock()
	for signal := syscall.Signal(0); requests.Decode(&signal) == nil; {
		a.mu.Lock()
		if a.running[pid] == call {
			_ = unix.Kill(pid, signal) // it is there until it is reaped
		}
		a.mu.Unlock()
	}
}

func (a *agent) reap() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		end := news{ExitCode: status.ExitStatus()}
		if status.Signaled() {
			end.ExitCode = 128 + int(status.Signal())
		}
		if call := a.running[pid]; call != nil {
			delete(a.running, pid)
			_ = json.NewEncoder(call).Encode(end)
		}
	}
}

func start(c Command, files []*os.File) (int, error) {
	env := map[string]string{
		"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/home/ubuntu", "USER": "ubuntu",
		"NODE_EXTRA_CA_CERTS": bundle, "SSL_CERT_FILE": bundle,
	}
	user := syscall.Credential{Uid: userID, Gid: userID, Groups: []uint32{userID, sudoGroup}}
	if c.Root {
		user, env["HOME"], env["USER"] = syscall.Credential{}, "/root", "root"
	}
	maps.Copy(env, c.Env)
	attr := &syscall.ProcAttr{Dir: c.Dir, Sys: &syscall.SysProcAttr{Setsid: true, Credential: &user}}
	for name, value := range env {
		attr.Env = append(attr.Env, name+"="+value)
	}
	for _, file := range files {
		attr.Files = append(attr.Files, file.Fd())
	}
	program, err := find(c.Argv[0], env["PATH"])
	if err != nil {
		return 0, err
	}
	pid, err := syscall.ForkExec(program, c.Argv, attr)
	if err != nil {
		return 0, fmt.Errorf("start %s in %s: %w", program, c.Dir, err)
	}
	return pid, nil
}

func find(name, searchPath string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(searchPath) {
		file := filepath.Join(dir, name)
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file, nil
		}
	}
	return "", fmt.Errorf("%s: executable file not found in $PATH", name)
}
