//go:build linux

package standin

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"

	"github.com/triplane-run/triplane/e2e/vercel/standin/firewall"
)

type place struct {
	Path string `json:"path"`
	Cwd  string `json:"cwd"`
}

func writeFiles(c *call, g *guest) (*reply, error) {
	if c.Header.Get("Content-Type") != "application/gzip" {
		return nil, badRequest("Invalid request: the content type must be application/gzip")
	}
	_, _, err := g.do(c.body, `exec tar -xzp --no-overwrite-dir -C "$1"`, g.resolve(c.Header.Get("x-cwd")))
	return &reply{}, err
}

func readFile(c *call, g *guest) (*reply, error) {
	var in place
	if err := c.decode(&in); err != nil {
		return nil, err
	}
	file := g.resolve(in.Cwd, in.Path)
	content, exitCode, err := g.do(nil, `[ -e "$1" ] || exit 44; [ -f "$1" ] || { echo "$1 is not a file" >&2; exit 1; }; exec cat "$1"`, file)
	if exitCode == 44 {
		return nil, notFound("file", file)
	} else if err == nil {
		c.send(http.StatusOK, "application/octet-stream", content)
	}
	return nil, err
}

func makeFolder(c *call, g *guest) (*reply, error) {
	in := struct {
		place
		Recursive bool `json:"recursive"`
	}{Recursive: true}
	if err := c.decode(&in); err != nil {
		return nil, err
	}
	script := `exec mkdir "$1"`
	if in.Recursive {
		script = `exec mkdir -p "$1"`
	}
	_, _, err := g.do(nil, script, g.resolve(in.Cwd, in.Path))
	return &reply{}, err
}

// source is what a new sandbox starts with.
type source struct {
	Type       string `json:"type"`
	SnapshotID string `json:"snapshotId"`
	URL        string `json:"url"`
	Depth      int    `json:"depth"`
	Revision   string `json:"revision"`
	Username   string `json:"username"`
	Password   string `json:"password"`
}

func (from source) check() error {
	_, err := url.Parse(from.URL)
	switch {
	case from == source{}, from == source{Type: "snapshot", SnapshotID: from.SnapshotID}:
		return nil
	case (from.Type == "git" || from.Type == "tarball") && from.URL != "" && err == nil && from.SnapshotID == "":
		return nil
	}
	return badRequest("Invalid request: `source` is neither git, a tarball nor a snapshot")
}

// fetch fills the session's folder. It opens the firewall, which the caller must close again.
func (from source) fetch(g *guest) (err error) {
	g.wall.Set(firewall.Open)
	if from.Type == "tarball" {
		_, _, err = g.do(nil, `curl -fsSL --url "$1" | tar -xz -C "$2"`, from.URL, g.config.Cwd)
		return err
	}
	address, _ := url.Parse(from.URL) // checked
	if from.Username != "" {
		address.User = url.UserPassword(from.Username, from.Password)
	}
	const clone = `cd "$2"; git init -q; git fetch -q $(test "$4" = 0 || echo --depth "$4") -- "$1" "$3"; git checkout -q FETCH_HEAD`
	_, _, err = g.do(nil, clone, address.String(), g.config.Cwd, cmp.Or(from.Revision, "HEAD"), strconv.Itoa(from.Depth))
	return err
}
