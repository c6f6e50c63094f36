// Package cli is kiln's command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/remote"
	"kiln/config"
)

// Root returns the commands of the program, under the name by which it was called.
func Root(program string) *cobra.Command {
	if filepath.Base(program) == PluginName {
		return pluginCommand()
	}
	root := &cobra.Command{
		Use: "kiln", Short: "A software-defined network in one binary: OVN's databases, northd and node agent, " +
			"a controller and a CNI plugin",
	}
	root.AddCommand(
		runCommand(), reloadCommand(), statusCommand(), configCommand(), versionCommand(), getCommand(), applyCommand(), deleteCommand(),
		planCommand(), reachCommand(),
		manifestsCommand(), migrateCommand(), podCommand(),
		encryptionCommand(), initCommand(), joinCommand(), leaveCommand(), removeCommand(), tokenCommand(),
		clusterCommand(), dbCommand(), pkiCommand(), chassisCommand(), traceCommand(), diagnoseCommand(), topologyCommand(), flowsCommand(),
		captureCommand(), pingerCommand())
	root.AddCommand(suggestCommand())
	root.AddCommand(observeCommand())
	root.AddCommand(toolCommands()...)
	root.AddCommand(uiCommand())
	offerToLaptops(root)
	return root
}

// Main runs a command line, which begins with the program's name, and returns the process's exit status.
func Main(args []string, stdout, stderr io.Writer) int {
	root := Root(args[0])
	root.Version, root.SilenceUsage, root.SilenceErrors = agent.Version(), true, true
	root.SetArgs(args[1:])
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.InitDefaultCompletionCmd()
	refuseUnknownCommands(root)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if status, hasSaidWhy := errors.AsType[remote.ExitStatus](err); hasSaidWhy {
		return int(status)
	}
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(stderr, "kiln:", strings.TrimSuffix(line, "\n"))
	}
	return 1
}

// refuseUnknownCommands does for each group what cobra does only for the root. A script
// with `kiln db bakup` would otherwise print the help, and succeed.
func refuseUnknownCommands(parent *cobra.Command) {
	for _, group := range parent.Commands() {
		refuseUnknownCommands(group)
		if !group.Runnable() {
			group.Args = cobra.NoArgs
			group.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run", Short: "Run roles in the foreground, until SIGTERM", Args: cobra.NoArgs,
		Long: "Run roles in the foreground, until SIGTERM. Flows and bindings stay in place when it stops.\n\n" +
			"Every flag is also a key in the configuration file and a KILN_* variable.\nA flag beats the environment, " +
			"which beats the file.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			process := agent.Process{Level: new(slog.LevelVar), Load: func() (*config.Config, error) {
				return config.Load(cmd.Flags(), agent.Addresses{})
			}}
			cfg, err := process.Load()
			if err != nil {
				return err
			}
			process.Level.Set(cfg.LogLevel)
			process.Log = newLogger(cmd.ErrOrStderr(), process.Level, cfg.LogJSON)
			return agent.Run(cmd.Context(), cfg, process)
		},
	}
	config.AddFlags(cmd.Flags())
	return cmd
}

func newLogger(w io.Writer, level slog.Leveler, isJSON bool) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if isJSON {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "reload", Short: "Make the running kiln read its settings and certificates again, as SIGHUP does", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return exchange(cmd, http.MethodPost, agent.ReloadRoute, nil, func(body io.Reader) error {
				var needRestart []string
				err := json.NewDecoder(body).Decode(&needRestart)
				if len(needRestart) > 0 {
					fmt.Fprintln(cmd.OutOrStdout(), "these take effect only at the next start:", strings.Join(needRestart, ", "))
				}
				return err
			})
		},
	}
	addLocalFlags(cmd)
	return cmd
}

func configCommand() *cobra.Command {
	check := &cobra.Command{
		Use: "check", Short: "Check the settings and manifests that `kiln run` would use", Args: cobra.NoArgs,
		RunE: checkConfig,
	}
	config.AddFlags(check.Flags())
	cmd := &cobra.Command{Use: "config", Short: "Work with the configuration"}
	cmd.AddCommand(check, &cobra.Command{
		Use: "template", Short: "Print a configuration file that explains every setting", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprint(cmd.OutOrStdout(), config.Template()) },
	})
	return cmd
}

func versionCommand() *cobra.Command {
	var format outputFormat
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return format.print(cmd.OutOrStdout(), map[string]string{"version": agent.Version(), "go": runtime.Version()},
				func(w io.Writer) {
					fmt.Fprintln(w, "kiln", agent.Version())
				})
		},
	}
	format.addFlag(cmd)
	return cmd
}
