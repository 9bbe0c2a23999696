//go:build linux && (amd64 || arm64)

package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/bootid"
)

// process tells one process from any later one with the same id.
type process struct {
	PID     int    `json:"pid"`
	Started string `json:"started"`
	Boot    string `json:"boot"`
}

func identify(pid int) (process, error) {
	boot, err := bootid.Read()
	if err != nil {
		return process{}, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return process{}, err
	}
	const startTime = 19 // counted from after the name, which may hold spaces
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTime {
		return process{}, fmt.Errorf("process %d has no start time", pid)
	}
	return process{PID: pid, Started: fields[startTime], Boot: boot}, nil
}

// kill ends the process if it still runs, and waits until it has gone.
func (p process) kill(ctx context.Context) error {
	// The descriptor comes first, so that it names the process that is then checked.
	fd, opening := unix.PidfdOpen(p.PID, 0)
	if opening == nil {
		defer unix.Close(fd)
	}
	switch now, err := identify(p.PID); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ESRCH), err == nil && now != p:
		return nil
	case err != nil, opening != nil:
		return errors.Join(err, opening)
	}
	if err := unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return err
	}
	for ctx.Err() == nil {
		const milliseconds = 100 // between looks at ctx; the process's end wakes the call at once
		ended, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, milliseconds)
		if ended > 0 || err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
	return ctx.Err()
}
