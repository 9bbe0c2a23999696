package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Contract returns a registered contract, or nil. It is read each time, so that an operator adds or
// changes one without a restart.
func (c *Config) Contract(name string) (*contract.Job, error) {
	if name == "" || c.Contracts == "" {
		return nil, nil
	}
	var found *contract.Job
	for _, file := range []string{name + ".yaml", name + ".yml", name + ".json"} {
		if filepath.Base(file) != file {
			break
		}
		data, err := os.ReadFile(filepath.Join(c.Contracts, file))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case found != nil:
			return nil, fmt.Errorf("two files are named %s", name)
		}
		doc, err := contract.Parse(file, data)
		if err != nil {
			return nil, err
		}
		found = &doc.Job
	}
	return found, nil
}
