package main

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/host"
	"github.com/triplane-run/triplane/cmd/triplane/internal/local"
	"github.com/triplane-run/triplane/internal/config"
)

func (c *cli) up() *cobra.Command {
	command := &cobra.Command{
		Use:   "up",
		Short: "Run all five services, and NATS, in this process",
		Long: `Run everything in one process, until SIGINT or SIGTERM drains it.
Commands on the same data directory find it by its socket.
It prints a link that signs you in to the dashboard.`,
		Example: `  triplane up
  triplane up --config triplane.yaml --listen 127.0.0.1:7700`,
		Args: cobra.NoArgs,
	}
	h := hostFlags(command)
	command.Flags().BoolVar(&h.Background, "background", false, "exit once there is no client and no work")
	command.Flags().Lookup("background").Hidden = true
	noDashboard := command.Flags().Bool("no-dashboard", false, "print no link to the dashboard, and open no port for it")
	command.RunE = func(command *cobra.Command, _ []string) error {
		tell := func(error) {}
		if h.Background {
			tell = local.Starter()
		}
		err := c.settle(h, command)
		if err == nil {
			announce := h.Ready
			h.Ready = func() {
				if !h.Background && !*noDashboard {
					c.announceDashboard(command.Context(), h)
				}
				announce()
				tell(nil)
			}
			err = h.Watched(onInterrupt(command.Context()), h.Up)
		}
		if errors.Is(err, host.ErrNotNeeded) {
			err = nil
		}
		tell(err)
		return err
	}
	return command
}

func hostFlags(command *cobra.Command) *host.Host {
	h := &host.Host{Token: os.Getenv("TRIPLANE_TOKEN")}
	flags := command.Flags()
	flags.StringVar(&h.Listen, "listen", "", "also serve the API, with a token, on this `address`; beyond loopback it needs tls in the config")
	flags.StringVar(&h.NATSListen, "nats-listen", "", "let other processes join NATS on this `address`; beyond loopback it needs --nats-config")
	flags.StringVar(&h.NATSConfig, "nats-config", "", "run NATS with this `file`, as init writes it (default: nats.server_config)")
	flags.StringVar(&h.MetricsListen, "metrics-listen", "", "serve /healthz, /readyz and /metrics, with no token, on this `address`")
	flags.StringVar(&h.Pool, "pool", os.Getenv("TRIPLANE_POOL"), "the executor's `pool`, as the config names it (TRIPLANE_POOL)")
	flags.IntVar(&h.Slots, "slots", max(8, runtime.NumCPU()), "how many jobs the executor runs at once")
	flags.DurationVar(&h.Drain, "drain", 30*time.Second, "how long running commands get to finish at shutdown")
	flags.String("log-level", "info", "debug, info, warn or error")
	return h
}

// settle gives a host what the global flags say.
func (c *cli) settle(h *host.Host, command *cobra.Command) (err error) {
	level, err := zerolog.ParseLevel(command.Flag("log-level").Value.String())
	if err != nil {
		return invalid("--log-level must be debug, info, warn or error")
	}
	out := c.stderr
	if term.IsTerminal(int(os.Stderr.Fd())) && !c.json {
		out = zerolog.ConsoleWriter{Out: c.stderr, TimeFormat: time.TimeOnly}
	}
	zerolog.TimeFieldFormat = time.RFC3339Nano
	h.Log = zerolog.New(out).Level(level).With().Timestamp().Logger()
	h.Ready = func() { h.Log.Info().Str("data_dir", string(h.Data)).Msg("ready") }
	if h.Data, err = datadir.Locate(c.dataDir); err != nil {
		return err
	}
	if h.Config, err = config.Load(c.configPath); err != nil || h.Background { // the command that started it has warned
		return asInput(err)
	}
	for _, warning := range slices.Concat(h.Config.Warnings, h.Config.ContractWarnings()) {
		h.Log.Warn().Msg(warning.Error())
	}
	return nil
}
