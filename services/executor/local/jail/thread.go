//go:build linux && (amd64 || arm64)

package jail

import (
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// thread starts programs that inherit what has been done to it, with no helper program in between. The
// process's other threads stay free of that.
type thread struct {
	id   int
	work chan func()
	// ready waits for the outcome of preparing the thread.
	ready func() error
}

func newThread(prepare func() error) *thread {
	prepared := make(chan error, 1)
	t := &thread{work: make(chan func()), ready: sync.OnceValue(func() error { return <-prepared })}
	go t.serve(prepare, prepared)
	return t
}

func (t *thread) serve(prepare func() error, prepared chan<- error) {
	runtime.LockOSThread() // for good, so that the thread ends with the goroutine
	if unix.Gettid() == unix.Getpid() {
		// The first thread's cgroup pays for the whole process's memory, so it must stay outside. Holding
		// it here sends the next try to another.
		go t.serve(prepare, prepared)
		select {}
	}
	t.id = unix.Gettid()
	prepared <- prepare()
	for work := range t.work {
		work()
	}
}

func (t *thread) start(program string, argv []string, attr *syscall.ProcAttr) (pid int, err error) {
	err = t.do(func() (err error) {
		pid, err = syscall.ForkExec(program, argv, attr)
		return err
	})
	return pid, err
}

func (t *thread) do(work func() error) error {
	if err := t.ready(); err != nil {
		return err
	}
	done := make(chan error)
	t.work <- func() { done <- work() }
	return <-done
}

// end returns once the thread has gone, and so no longer counts against a limit on processes.
func (t *thread) end() {
	_ = t.ready() // a thread that could not be prepared ends like any other
	close(t.work)
	for unix.Tgkill(unix.Getpid(), t.id, 0) == nil {
		time.Sleep(100 * time.Microsecond)
	}
}
