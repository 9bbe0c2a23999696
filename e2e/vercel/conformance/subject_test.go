//go:build tools && linux

// Package conformance_test holds the vercel driver to the suite that every driver passes, and to what only it does.
package conformance_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
	"github.com/triplane-run/triplane/services/executor/vercel"
)

// target is where the suite runs. It reaches the processes that the suite starts through targetVariable.
type target struct {
	Account vercelapi.Account
	// Options lacks Client and Dir.
	Options vercel.Options
	Pause   time.Duration
}

const targetVariable = "TRIPLANE_CONFORMANCE_TARGET"

func TestMain(m *testing.M) {
	sandboxtest.Init(sandboxtest.Subject{Open: func(dir string) (sandbox.Driver, error) {
		var at target
		if err := json.Unmarshal([]byte(os.Getenv(targetVariable)), &at); err != nil || at.Account.BaseURL == "" {
			return nil, fmt.Errorf("%s names no server", targetVariable)
		}
		return at.open(at.client(), dir)
	}})
	os.Exit(m.Run())
}

func (at target) client() *vercelapi.Client {
	c := vercelapi.New(at.Account)
	c.Pause = at.Pause
	return c
}

func (at target) open(c *vercelapi.Client, dir string) (*vercel.Driver, error) {
	at.Options.Client, at.Options.Dir = c, dir
	return vercel.New(at.Options)
}

// subject takes what lists the things that a team has under the start of a name.
func (at target) subject(t *testing.T, remote sandboxtest.Remote, remains func(c *vercelapi.Client, name string) []string) sandboxtest.Subject {
	text, err := json.Marshal(at)
	require.NoError(t, err)
	t.Setenv(targetVariable, string(text))
	c := at.client()
	t.Cleanup(c.Close)
	remote.HangUp = c.Close
	remote.Programs = func(name string) [][]string {
		all, err := programs(c, vercelapi.NamePrefix+name)
		assert.NoError(t, err)
		return all
	}
	return sandboxtest.Subject{
		Open:   func(dir string) (sandbox.Driver, error) { return at.open(c, dir) },
		Remote: &remote,
		Remains: func(dir, name string) []string {
			journalled, _ := filepath.Glob(dir + "/*/*" + name + "*") // the pattern is well formed
			return append(remains(c, vercelapi.NamePrefix+name), journalled...)
		},
	}
}

// programs lists a sandbox's processes from outside the driver's namespaces.
func programs(c *vercelapi.Client, name string) (all [][]string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	found, err := c.Get(ctx, name)
	var text bytes.Buffer
	if err == nil {
		// The last word keeps one look from being taken for another.
		look := vercelapi.CommandRequest{Command: "sh", Args: []string{"-c", "tail -v -n +1 /proc/[0-9]*/cmdline | base64 -w0", rand.Text()}}
		_, err = c.VM(found.Session.ID).Run(ctx, look, &text, nil)
	}
	if errors.Is(err, vercelapi.ErrNotFound) || errors.Is(err, vercelapi.ErrStopped) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	list, err := base64.StdEncoding.DecodeString(text.String())
	for process := range strings.SplitSeq(string(list), "\n==> ") {
		_, argv, _ := strings.Cut(process, "<==\n")
		all = append(all, strings.Split(strings.TrimSuffix(argv, "\x00"), "\x00"))
	}
	return all, err
}
