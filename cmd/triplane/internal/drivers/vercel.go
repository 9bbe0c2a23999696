package drivers

import (
	"fmt"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/vercel"
)

// openVercel asks nothing of this machine but a folder, and so works on any system. It makes no request.
func (s Site) openVercel(dir, name string) (Set, error) {
	driver, err := s.vercel(dir, name)
	if err != nil {
		return Set{}, fmt.Errorf("the pool %s needs the %s driver: %w", name, config.VercelDriver, err)
	}
	return Set{Present: []sandbox.Driver{driver}}, nil
}

func (s Site) vercel(dir, name string) (*vercel.Driver, error) {
	account, err := s.Config.VercelAccount(name)
	if err != nil {
		return nil, err
	}
	pool := s.Config.Pools[name]
	v := pool.Vercel
	options := vercel.Options{
		Client: vercelapi.New(account), Dir: dir, Plan: v.Limits(), Region: pool.Region, FailoverRegions: v.FailoverRegions,
		Image: v.Image, Runtime: v.Runtime, Snapshot: v.Snapshot, VCPUs: v.VCPUs,
	}
	for _, drive := range v.Drives {
		options.Drives = append(options.Drives, vercel.Drive(drive))
	}
	return vercel.New(options)
}
