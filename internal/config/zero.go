package config

// In most numbers of the config, zero stands for "left out". One that was written would so be quietly replaced, often
// by more than the operator meant.

import (
	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/strictyaml"
)

// zeros refuses each written zero in whose place a default would come.
func (c *checker) zeros() {
	c.notZero("", map[string]bool{
		"history.keep_recent": c.History.KeepRecent == 0, "dashboard.session": c.Dashboard.Session == 0,
		"images.cache_size": c.Images.CacheSize == 0, "images.max_size": c.Images.MaxSize == 0,
	})
	for name, p := range c.Pools {
		c.notZero(strictyaml.Key("pools", name)+".", map[string]bool{"down_after": p.DownAfter == 0})
	}
	for name, t := range c.Tenants {
		field := strictyaml.Key("tenants", name)
		c.notZero(field+".limits.", map[string]bool{
			"request_size": t.Limits.RequestSize == 0, "upload_size": t.Limits.UploadSize == 0, "sandboxes": t.Limits.Sandboxes == 0,
		})
		for i, w := range t.Webhooks {
			c.notZero(strictyaml.Index(field+".webhooks", i)+".", map[string]bool{"timeout": w.Timeout == 0, "give_up_after": w.GiveUpAfter == 0})
		}
	}
	for _, whole := range c.Policy.All() {
		c.ceilingZeros(c.Policy.Ceilings[whole.Name], whole)
	}
}

func (c *checker) ceilingZeros(own, whole ceiling.Ceiling) {
	c.notZero(ceiling.Field(whole.Name, ""), map[string]bool{
		"resources.cpu": own.Resources.CPU == 0, "resources.memory": own.Resources.Memory == 0,
		"resources.disk": own.Resources.Disk == 0, "resources.processes": own.Resources.Processes == 0,
		"limits.log_size": own.Limits.LogSize == 0, "limits.artifact_size": own.Limits.ArtifactSize == 0,
		"limits.diff_size": own.Limits.DiffSize == 0, "session_timeout": own.SessionTimeout == 0, "max_attempts": own.MaxAttempts == 0,
		"sandbox.snapshots.keep_last": own.Sandbox.Snapshots.KeepLast == 0, "sandbox.snapshots.expire_after": own.Sandbox.Snapshots.ExpireAfter == 0,
		"drives.size": own.Drives.Size == 0, "drives.count": own.Drives.Count == 0,

		// These mean what they say, unless the ceiling extends one that has them.
		"timeout": own.Timeout != whole.Timeout, "setup_cache": own.SetupCache != whole.SetupCache,
		"sandbox.idle_timeout": own.Sandbox.IdleTimeout != whole.Sandbox.IdleTimeout,
		"sandbox.max_lifetime": own.Sandbox.MaxLifetime != whole.Sandbox.MaxLifetime,
		"drives.expire_after":  own.Drives.ExpireAfter != whole.Drives.ExpireAfter,
	})
}

func (c *checker) notZero(section string, replaced map[string]bool) {
	for name, zero := range replaced {
		if zero && c.positions.Has(section+name) {
			c.report(section+name, "cannot be 0, which would count as leaving it out", "write more, or remove it")
		}
	}
}
