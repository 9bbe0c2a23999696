package main

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/services/executor/microvm/kernel"
)

func (c *cli) microvm() *cobra.Command {
	command := parent("microvm", "Set this machine up for the microvm driver")
	command.Example = `  triplane microvm prepare linux-image-*.deb`
	command.AddCommand(c.microvmPrepare())
	return command
}

func (c *cli) microvmPrepare() *cobra.Command {
	command := &cobra.Command{
		Use:   "prepare PACKAGE...",
		Short: "Make the kernel and initramfs that microVMs boot, from a distribution's kernel package",
		Long: `Make the kernel and initramfs that microVMs boot. This needs no root, and installs nothing.
PACKAGE is a .deb file, or a folder with boot/ and lib/modules/, such as an unpacked RPM or /.
Name several if the modules come apart from the kernel. Nothing checks who made them.

An executor that is running goes on with the kernel that it started with.`,
		Example: `  apt-get download $(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2 }')
  triplane microvm prepare linux-image-*.deb
  triplane microvm prepare / --release "$(uname -r)"`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: c.eachArgument(complete.Files),
	}
	release := command.Flags().String("release", "", "the kernel to take if there are several, by the `name` that uname -r prints")
	out := command.Flags().String("out", "", "the `folder` to write (default: the config's drivers.microvm.kernel, or microvm/ in the data directory)")
	command.RunE = func(command *cobra.Command, args []string) error {
		dir, err := c.kernelFolder(*out)
		if err != nil {
			return err
		}
		c.screen.Doing("unpacking the kernel")
		manifest, err := tidilyGet(command.Context(), func(ctx context.Context) (kernel.Manifest, error) {
			return kernel.Prepare(ctx, dir, kernel.Source{Paths: args, Release: *release})
		})
		c.screen.Doing("")
		if _, unfit := errors.AsType[kernel.UnfitError](err); unfit {
			return asInput(err)
		} else if err != nil {
			return err
		}
		if !manifest.PVH {
			c.screen.Warn("this kernel must unpack itself at each boot, which is slow under emulation: it has no PVH entry (CONFIG_PVH), or is packed in a rare way")
		}
		return c.print(struct {
			Folder string `json:"folder"`
			kernel.Manifest
		}{dir, manifest}, func(s *view.Screen) {
			s.Say(view.Plain, "prepared Linux %s with %d modules in %s", manifest.Release, len(manifest.Modules), dir)
		})
	}
	return command
}

// kernelFolder is the folder that was named, or else the one in which this machine's executors look.
func (c *cli) kernelFolder(named string) (string, error) {
	if named != "" {
		return filepath.Abs(named)
	}
	if c.server != "" {
		return "", invalid("a kernel is prepared on each executor's machine, and not through %s: run this there, or name a folder with --out", c.server)
	}
	settings, err := c.config()
	if err != nil {
		return "", err
	}
	data, err := datadir.Locate(c.dataDir)
	if err == nil && settings.Drivers.MicroVM.Kernel == "" {
		err = data.Prepare()
	}
	return data.Kernel(settings), err
}
