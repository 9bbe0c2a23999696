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
	// Warnings are those of its file.
	Warnings contract.Problems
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
		if found, err := readContract(folder, name); found.Job != nil || err != nil {
			found.Folder = folder
			return found, err
		}
	}
	return Registered{}, nil
}

func readContract(folder, name string) (found Registered, _ error) {
	for _, suffix := range contractSuffixes {
		data, err := textfile.Head(filepath.Join(folder, name+suffix), contract.MaxFileSize+1)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return Registered{}, err
		case found.Job != nil:
			return Registered{}, fmt.Errorf("two files are named %s", name)
		}
		doc, err := contract.Parse(name+suffix, data)
		if err != nil {
			return Registered{}, err
		}
		found = Registered{Job: &doc.Job, Warnings: doc.Warnings()}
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

// ContractWarnings lists those of every registered contract. One that cannot be read is refused when a job names it.
func (c *Config) ContractWarnings() (all contract.Problems) {
	for _, tenant := range c.TenantNames() {
		names, _ := c.ContractNames(tenant)
		for _, name := range names {
			registered, _ := c.Contract(tenant, name)
			for _, warning := range registered.Warnings {
				if warning.File = filepath.Join(registered.Folder, warning.File); !slices.Contains(all, warning) {
					all = append(all, warning)
				}
			}
		}
	}
	return all
}
