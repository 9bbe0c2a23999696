package git

import "syscall"

// ownSession also keeps a push from going on after the service that began it is killed.
func ownSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}
