package local

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
)

// A background server says on this descriptor that it is ready, or why it is not, and closes it.
const (
	startupFD = 3
	ready     = "ready"
)

// start runs `triplane up --background`, and returns once it takes requests.
func (s *Session) start() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.Create(s.Data.Path(datadir.Run, "server.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()

	server := exec.Command(program, "up", "--background", "--data-dir", string(s.Data), "--config", s.configPath())
	server.Dir, server.Stdout, server.Stderr, server.ExtraFiles = "/", log, log, []*os.File{w}
	server.Env = append(os.Environ(), dockerEnv()...)
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that Ctrl-C reaches only the command
	// The server outlives this command, and must not hold on to a lock or a pipe that the command was given.
	inherited, _ := os.ReadDir("/dev/fd")
	for _, entry := range inherited {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	err = server.Start()
	w.Close()
	if err != nil {
		return fmt.Errorf("start a server: %w", err)
	}
	go func() { _ = server.Wait() }()

	switch said, _ := io.ReadAll(r); string(said) {
	case ready:
		return nil
	case "":
		return fmt.Errorf("the server did not start: see %s", log.Name())
	default:
		return errors.New(string(said))
	}
}

func (s *Session) configPath() string {
	last := s.Data.Noted(datadir.LastConfig)
	if _, err := os.Stat(last); err == nil && s.Config.Path == "" && !s.Submits {
		return last // the jobs that are left in the directory may need it
	}
	return s.Config.Path
}

// Starter returns what a background server calls to tell the command that started it how that went.
// Only the first call counts.
func Starter() func(error) {
	syscall.CloseOnExec(startupFD)
	pipe := os.NewFile(startupFD, "startup")
	return func(err error) {
		word := ready
		if err != nil {
			word = err.Error()
		}
		_, _ = pipe.WriteString(word) // the command may have gone
		pipe.Close()
	}
}
