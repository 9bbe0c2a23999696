package local

import (
	"context"
	"net"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/pkg/client"
)

// Running returns a client of the server that a directory has now. It starts none: without one, each call fails at once.
func Running(data datadir.Dir) *client.Client {
	return &client.Client{Server: URL, HTTP: httpClient(func(ctx context.Context) (net.Conn, error) {
		conn, err := data.Dial(ctx)
		if err != nil {
			return nil, client.Permanent(err)
		}
		return conn, nil
	})}
}
