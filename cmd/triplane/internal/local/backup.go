package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/triplane-run/triplane/cmd/triplane/internal/backup"
	"github.com/triplane-run/triplane/pkg/events"
)

// BackupPath takes a folder as the parameter dir, and answers a BackupAnswer.
const BackupPath = "/local/backup"

// BackupAnswer has a Summary unless it has a Problem, which may be a Refusal.
type BackupAnswer struct {
	Summary backup.Summary `json:"summary"`
	Problem string         `json:"problem,omitempty"`
	Refusal *events.Error  `json:"refusal,omitempty"`
}

// Backup has the server of a connected session write a backup into a folder, which is an absolute path.
func (s *Session) Backup(ctx context.Context, dir string) (backup.Summary, error) {
	response, err := call(ctx, s.Data, http.MethodPost, BackupPath+"?dir="+url.QueryEscape(dir))
	if err != nil {
		return backup.Summary{}, fmt.Errorf("the server did not finish the backup: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return backup.Summary{}, fmt.Errorf("the server of %s cannot make a backup: restart it with this release", s.Data)
	}
	var answer BackupAnswer
	switch err := json.NewDecoder(response.Body).Decode(&answer); {
	case err != nil:
		return backup.Summary{}, err
	case answer.Refusal != nil:
		return backup.Summary{}, answer.Refusal
	case answer.Problem != "":
		return backup.Summary{}, errors.New(answer.Problem)
	default:
		return answer.Summary, nil
	}
}
