package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// onInterrupt returns a context that the first SIGINT, SIGTERM or SIGHUP ends. A later SIGINT or SIGTERM ends the process.
func onInterrupt(ctx context.Context) context.Context {
	ctx, stop := signal.NotifyContext(ctx, endingSignals()...)
	context.AfterFunc(ctx, func() {
		outliveHangUps()
		stop()
	})
	return ctx
}

func endingSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// outliveHangUps lets a process finish parting. One closed window sends SIGHUP from the kernel and from the shell,
// and either may come after a read or write has already failed.
func outliveHangUps() { signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) }
