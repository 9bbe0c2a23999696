package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
)

func (c *cli) health() *cobra.Command {
	return &cobra.Command{
		Use:     "health URL",
		Short:   "Exit 0 if a process's health check passes, for an image that has no curl",
		Example: "  triplane health http://127.0.0.1:9700/readyz",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			address, err := url.Parse(args[0])
			if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
				return invalid("%s is not a URL such as http://127.0.0.1:9700/readyz", args[0])
			}
			if strings.Trim(address.Path, "/") == "" {
				address.Path = "/readyz"
			}
			said, err := probe(command.Context(), address.String())
			if err != nil {
				return err
			}
			return c.print(map[string]string{"health": said}, func(s *view.Screen) { s.Say(view.Plain, "%s", said) })
		},
	}
}

func probe(ctx context.Context, address string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	response, err := new(http.Transport).RoundTrip(request) // with no proxy and no redirect: it is this process that is asked
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<10))
	said := strings.TrimSpace(string(body))
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, said)
	}
	return said, err
}
