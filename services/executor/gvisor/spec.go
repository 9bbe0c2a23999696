//go:build linux && (amd64 || arm64)

package gvisor

import (
	"path"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/gvisor/warden"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
)

// describe returns the container that runsc makes for a command.
func describe(views []guest.View, open bool) specs.Spec {
	threads := "GOMAXPROCS=1"
	if open {
		threads = "GOMAXPROCS=2" // one traces, and the other carries input and output
	}
	// The jail's mounts are what enforce the views. With its own, the kernel answers truly when asked what is writable.
	mounts := []specs.Mount{bind(guest.View{Path: "/"})}
	for _, view := range views {
		if view.Path == "/" {
			mounts[0] = bind(view)
		} else {
			mounts = append(mounts, bind(view))
		}
	}
	mounts = append(mounts,
		bind(guest.View{Path: "/dev/shm", Writable: true}),
		specs.Mount{Destination: warden.Root + "/dev/pts", Type: "devpts"},
		specs.Mount{Destination: warden.Root + "/proc", Type: "proc", Options: []string{"ro"}})
	return specs.Spec{
		Version: "1.0.0", Hostname: rootfs.Hostname, Root: &specs.Root{Path: kernelRoot}, Mounts: mounts, Linux: &specs.Linux{},
		Process: &specs.Process{
			Args: []string{wardenPath}, Cwd: "/", Env: []string{"HOME=/", threads, "GOGC=400", "GOTRACEBACK=none"},
			Capabilities: &specs.LinuxCapabilities{Bounding: warden.Capabilities, Effective: warden.Capabilities, Permitted: warden.Capabilities},
		},
	}
}

func bind(view guest.View) specs.Mount {
	access := "ro"
	if view.Writable {
		access = "rw"
	}
	return specs.Mount{
		Source: path.Join(jail.GuestRoot, view.Path), Destination: path.Join(warden.Root, view.Path),
		Type: "bind", Options: []string{"rbind", access},
	}
}
