package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/textfile"
	"github.com/triplane-run/triplane/pkg/contract"
)

var contractSuffixes = []string{".yaml", ".yml", ".json"}

// Registered is one of the operator's contracts. Its zero value is none.
type Registered struct {
	Job *contract.Job
	// Folder is what its paths are relative to.
	Folder string
}

// ContractFolders lists where a tenant's registered contracts are: in its own folder, and then in the shared one.
func (c *Config) ContractFolders(tenant string) []string {
	return slices.DeleteFunc([]string{c.Tenants[tenant].Contracts, c.Contracts}, func(folder string) bool { return folder == "" })
}

// Contract returns one of a tenant's registered contracts, if it has one of that name. It is read each time, so
// that an operator adds or changes one without a restart.
func (c *Config) Contract(tenant, name string) (Registered, error) {
	if name == "" || filepath.Base(name) != name {
		return Registered{}, nil
	}
	for _, folder := range c.ContractFolders(tenant) {
		// Without this, a folder that has gone would let the shared contract stand in for the tenant's own.
		if _, err := os.Stat(folder); err != nil {
			return Registered{}, err
		}
		if job, err := readContract(folder, name); job != nil || err != nil {
			return Registered{Job: job, Folder: folder}, err
		}
	}
	return Registered{}, nil
}

func readContract(folder, name string) (found *contract.Job, _ error) {
	for _, suffix := range contractSuffixes {
		data, err := textfile.Head(filepath.Join(folder, name+suffix), contract.MaxFileSize+1)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case found != nil:
			return nil, fmt.Errorf("two files are named %s", name)
		}
		doc, err := contract.Parse(name+suffix, data)
		if err != nil {
			return nil, err
		}
		found = &doc.Job
	}
	return found, nil
}

// ContractNames lists, in order, the contracts that a tenant's jobs can name.
func (c *Config) ContractNames(tenant string) ([]string, error) {
	var names []string
	for _, folder := range c.ContractFolders(tenant) {
		entries, err := os.ReadDir(folder)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			file := entry.Name()
			if suffix := filepath.Ext(file); slices.Contains(contractSuffixes, suffix) && !entry.IsDir() && file[0] != '.' {
				names = append(names, strings.TrimSuffix(file, suffix))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
