package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/local"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/roots"
	"github.com/triplane-run/triplane/internal/textfile"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// cli is what every command shares.
type cli struct {
	server, dataDir, configPath string
	tenant, caFile              string
	json                        bool

	stdout, stderr io.Writer
	// screen is stderr. What a command was asked for goes to stdout.
	screen *view.Screen

	// started is set once the arguments have been accepted, and printed once stdout has its JSON document.
	started, printed bool
	// submits is set by commands that submit a job, and waits by those whose exit code 1 is a job's.
	submits, waits bool
	session        *local.Session
}

// remote makes the body of a command that talks to a server.
func (c *cli) remote(do func(ctx context.Context, api *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		api, err := c.connect(command.Context())
		if err != nil {
			return err
		}
		return do(command.Context(), api, args)
	}
}

func (c *cli) connect(ctx context.Context) (*client.Client, error) {
	if c.tenant != "" && !events.ValidTenant(c.tenant) {
		return nil, invalid("--tenant %q is not a tenant's name, which has lower-case letters, digits, - and _", c.tenant)
	}
	if c.server != "" {
		return c.deployment()
	}
	data, err := datadir.Locate(c.dataDir)
	if err != nil {
		return nil, err
	}
	settings, err := c.config()
	if err != nil {
		return nil, err
	}
	c.session = &local.Session{Data: data, Config: settings, Submits: c.submits}
	api, err := c.session.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if c.session.Outdated {
		c.screen.Warn("runsc, QEMU or the microVM kernel has changed since the background server started, which is busy: " +
			"it keeps the drivers that it has until its jobs and commands have ended")
	}
	api.Tenant, api.CacheDir = c.tenant, cacheDir()
	return api, nil
}

// cacheDir is empty for a user who has no home.
func cacheDir() string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "triplane")
}

// deployment returns a client of --server.
func (c *cli) deployment() (*client.Client, error) {
	if address, err := url.Parse(c.server); err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, invalid("--server %s is not a URL such as http://127.0.0.1:7700", c.server)
	}
	token := strings.TrimSpace(string(textfile.Decode([]byte(os.Getenv("TRIPLANE_TOKEN")))))
	if data, err := datadir.Locate(c.dataDir); token == "" && err == nil && data.Noted(datadir.APIURL) == c.server && data.Held(datadir.API) {
		token = data.Noted(datadir.APIToken)
	}
	if strings.ContainsFunc(token, unicode.IsControl) {
		return nil, invalid("TRIPLANE_TOKEN holds more than a token: it has a line break or another control character")
	}
	transport, err := roots.Transport(c.caFile)
	return &client.Client{Server: c.server, Token: token, Tenant: c.tenant, CacheDir: cacheDir(), HTTP: &http.Client{Transport: transport}}, asInput(err)
}

func (c *cli) config() (*config.Config, error) {
	settings, err := config.Load(c.configPath)
	if err == nil {
		c.warn(settings.Warnings)
	}
	return settings, asInput(err)
}

// warn shows what a file may not have been meant to say.
func (c *cli) warn(warnings contract.Problems) {
	for _, line := range warnings.Lines() {
		c.screen.Warn("warning: " + line)
	}
}

// print writes document with --json, and otherwise lets text speak on stdout.
func (c *cli) print(document any, text func(*view.Screen)) error {
	if !c.json {
		text(view.NewScreen(c.stdout))
		return nil
	}
	c.printed = true
	encoder := json.NewEncoder(c.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// tabulate is print for a list that people get as a table.
func tabulate[T any](c *cli, list T, table func(io.Writer, T) error) error {
	if c.json {
		return c.print(list, nil)
	}
	return table(c.stdout, list)
}

// withBytes moves each field that JSON could not carry unchanged to <name>_base64.
func withBytes(fields map[string]string) map[string]string {
	for name, value := range fields {
		if !utf8.ValidString(value) {
			delete(fields, name)
			fields[name+"_base64"] = base64.StdEncoding.EncodeToString([]byte(value))
		}
	}
	return fields
}

// answer prints a job's state after a request about it.
func (c *cli) answer(status events.Status, err error) error {
	if err != nil {
		return err
	}
	return c.print(status, func(s *view.Screen) { s.Say(view.Plain, "%s", view.Headline(status)) })
}
