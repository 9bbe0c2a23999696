package local

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// DashboardPath has a server listen for browsers, if it does not yet, and answers with its URL.
const DashboardPath = "/local/dashboard"

// Dashboard returns the URL at which a browser on this machine reaches the server.
func (s *Session) Dashboard(ctx context.Context) (string, error) {
	response, err := call(ctx, s.Data, http.MethodPost, DashboardPath)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode == http.StatusNotFound:
		return "", fmt.Errorf("the server of %s is of a release with no dashboard: restart it", s.Data)
	case response.StatusCode != http.StatusOK:
		return "", fmt.Errorf("the server cannot listen for browsers: %s", strings.TrimSpace(string(answer)))
	}
	return string(answer), err
}
