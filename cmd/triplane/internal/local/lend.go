package local

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/triplane-run/triplane/pkg/events"
)

// LoansPath takes Loans, and keeps them for as long as the request stays open.
const LoansPath = "/local/loans"

// Loan is a secret from a command's environment. It goes over the socket into the executor's memory,
// and is in no message and no file.
type Loan struct {
	Name     string `json:"name"`
	Variable string `json:"variable"`
	Host     string `json:"host"`
	Secret   string `json:"secret"`
}

// Lend lends secrets until this process ends. If the server is replaced, it lends them to the next.
func (s *Session) Lend(ctx context.Context, loans []Loan) error {
	held, err := s.lend(ctx, loans)
	if err != nil {
		return err
	}
	go func() {
		for err == nil {
			_, _ = io.Copy(io.Discard, held) // returns when the server has gone
			held.Close()
			held, err = s.lend(ctx, loans)
		}
	}()
	return nil
}

func (s *Session) lend(ctx context.Context, loans []Loan) (io.ReadCloser, error) {
	body, err := json.Marshal(loans)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, URL+LoansPath, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := httpClient(s.dial).Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		why, _ := io.ReadAll(response.Body)
		return nil, events.Refuse(events.Invalid, "--secret: %s", bytes.TrimSpace(why))
	}
	return response.Body, nil
}
