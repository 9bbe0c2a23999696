package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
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

// tidyPatience bounds the wait for work that cannot be cancelled, such as a read from a pipe.
const tidyPatience = 15 * time.Second

// tidily runs work that makes temporary files. An ending signal cancels it, and ends the process only once the
// work has returned, and so removed them. Later signals are ignored: timeout(1) and a closed window send several.
func tidily(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	caught, done := make(chan os.Signal, 1), make(chan error, 1)
	signal.Notify(caught, slices.DeleteFunc(endingSignals(), signal.Ignored)...)
	go func() { done <- work(ctx) }()
	select {
	case err := <-done:
		if signal.Stop(caught); len(caught) == 0 {
			return err
		}
		return dieOf(<-caught)
	case first := <-caught:
		cancel()
		select {
		case <-done:
		case <-time.After(tidyPatience):
		}
		return dieOf(first)
	}
}

// tidilyGet is tidily for work that has a result.
func tidilyGet[T any](ctx context.Context, work func(context.Context) (T, error)) (result T, _ error) {
	var got T // which work may still write after a signal
	err := tidily(ctx, func(ctx context.Context) (err error) {
		got, err = work(ctx)
		return err
	})
	if err != nil {
		return result, err
	}
	return got, nil
}

// dieOf lets a signal take its course, by which a shell knows to leave its loop too.
func dieOf(caught os.Signal) error {
	number := caught.(syscall.Signal)
	signal.Reset(number)
	if syscall.Kill(os.Getpid(), number) == nil {
		time.Sleep(tidyPatience) // another thread may be the one to get it
	}
	return exit(128 + number)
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
