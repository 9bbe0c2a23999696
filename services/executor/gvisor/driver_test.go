//go:build linux && (amd64 || arm64)

package gvisor_test

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/gvisor"
	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

func with(options gvisor.Options) sandboxtest.Subject {
	return sandboxtest.Local(func(m *local.Machine) (sandbox.Driver, error) { return gvisor.New(m, options) })
}

var subject = with(gvisor.Options{})

func TestMain(m *testing.M) {
	gvisor.Init()
	sandboxtest.Init(subject)
	os.Exit(m.Run())
}

func create(t *testing.T, subject sandboxtest.Subject) sandbox.Box {
	t.Helper()
	driver, err := subject.Open(t.TempDir())
	require.NoError(t, err)
	box, err := driver.Create(t.Context(), sandboxtest.NewSpec(driver))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, box.Destroy(context.Background())) })
	return box
}

// standIn returns a script in the place of runsc.
func standIn(t *testing.T, script string) gvisor.Options {
	program := filepath.Join(t.TempDir(), "runsc")
	// A child forked while it is open for writing would keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\n"+script), 0o755))
	return gvisor.Options{Runsc: program}
}

func TestNewSaysHowToGetRunsc(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for cause, options := range map[string]gvisor.Options{
		"not on PATH":   {},
		"not a program": {Runsc: "/absent/runsc"},
		"not runsc":     standIn(t, "echo runc version 1"),
		"exit status 3": standIn(t, "exit 3"),
	} {
		_, err := with(options).Open(t.TempDir())
		require.ErrorContains(t, err, cause)
		require.ErrorContains(t, err, "apt install runsc")
	}
	assert.Empty(t, gvisor.Files(gvisor.Options{}))
}

func TestProfileNamesTheRelease(t *testing.T) {
	options := standIn(t, "echo runsc version release-20260101.0; echo spec: 1.1.0")
	driver, err := with(options).Open(t.TempDir())
	require.NoError(t, err)
	profile := driver.Profile()
	assert.Equal(t, contract.GVisor, profile.Isolation)
	assert.Equal(t, "runsc release-20260101.0", profile.Runtime)
	assert.Contains(t, profile.Caveats[0], "network stack")
	assert.Len(t, gvisor.Files(options), 1)
}

func TestARunscThatCannotStartIsNotTheCommandsFault(t *testing.T) {
	box := create(t, with(standIn(t, "echo runsc version 1")))
	_, err := box.Run(t.Context(), sandbox.Command{Argv: []string{"true"}, Dir: "/"})
	assert.ErrorContains(t, err, "linked statically")
}
