package datadir

import (
	"crypto/rand"
	"os"

	"github.com/triplane-run/triplane/internal/blob"
)

// The tokens that guard the directory's TCP ports.
const (
	APIToken  = "token"
	NATSToken = "nats.token"
)

// Token returns a secret, making it on first use.
func (d Dir) Token(name string) (string, error) {
	token, err := blob.Folder(d.Path(Run)).Ensure(name, func() ([]byte, error) { return []byte(rand.Text()), nil })
	return string(token), err
}

// What a server notes for other processes.
const (
	APIURL       = "api.url"
	DashboardURL = "dashboard.url"
	NATSURL      = "nats.url"
	LastConfig   = "config.path"
)

// Note leaves a value in one step, so that no reader sees half of it.
func (d Dir) Note(name, value string) error {
	if err := os.WriteFile(d.Path(Run, name+".new"), []byte(value), 0o600); err != nil {
		return err
	}
	return os.Rename(d.Path(Run, name+".new"), d.Path(Run, name))
}

// Noted returns what Note left, or nothing.
func (d Dir) Noted(name string) string {
	value, _ := os.ReadFile(d.Path(Run, name))
	return string(value)
}
