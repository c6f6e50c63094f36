// Package cli is kiln's command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
	"kiln/config"
)

// Main runs a command, and returns the process's exit status.
func Main(args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use: "kiln", Short: "A software-defined network in one binary: OVN's databases, northd and node agent, a controller and a CNI plugin",
		Version: agent.Version(), SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(runCommand(), statusCommand(), getCommand(), manifestsCommand(), clusterCommand(), dbCommand(), pkiCommand(), configCommand(), versionCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(stderr, "kiln:", strings.TrimSuffix(line, "\n"))
	}
	return 1
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run", Short: "Run roles in the foreground, until SIGTERM", Args: cobra.NoArgs,
		Long: "Run roles in the foreground, until SIGTERM. Flows and bindings stay in place when it stops.\n\n" +
			"Every flag is also a key in the configuration file and a KILN_* variable.\nA flag beats the environment, which beats the file.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(cmd.Flags(), agent.Addresses{})
			if err != nil {
				return err
			}
			return agent.Run(cmd.Context(), cfg, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: cfg.LogLevel})))
		},
	}
	config.AddFlags(cmd.Flags())
	return cmd
}

func configCommand() *cobra.Command {
	check := &cobra.Command{
		Use: "check", Short: "Check the settings and manifests that `kiln run` would use", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(cmd.Flags(), agent.Addresses{})
			if err != nil {
				return err
			}
			_, err = agent.LoadTLS(cfg, slog.New(slog.DiscardHandler))
			var source objects.Source
			if cfg.Manifests != "" {
				for _, fault := range manifest.Read(cfg.Manifests).Parse(&source) {
					err = errors.Join(err, fmt.Errorf("%s: %s", fault.Place(), fault.Message))
				}
			}
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "ok: roles %v, %d objects in manifests\n", cfg.Roles, len(source.Manifests))
			}
			return err
		},
	}
	config.AddFlags(check.Flags())
	cmd := &cobra.Command{Use: "config", Short: "Work with the configuration"}
	cmd.AddCommand(check)
	return cmd
}

func versionCommand() *cobra.Command {
	var format outputFormat
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return format.print(cmd.OutOrStdout(), map[string]string{"version": agent.Version(), "go": runtime.Version()}, func(w io.Writer) {
				fmt.Fprintln(w, "kiln", agent.Version())
			})
		},
	}
	format.addFlag(cmd)
	return cmd
}
