package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"kiln/agent/remote"
	"kiln/config"
)

// PluginName is the one under which the program is `kubectl ko`.
const PluginName = "kubectl-ko"

func isPlugin(cmd *cobra.Command) bool { return cmd.Root().Name() == PluginName }

func pluginCommand() *cobra.Command {
	root := &cobra.Command{
		Use: PluginName, Short: "Look into a cluster's network", Annotations: map[string]string{
			cobra.CommandDisplayNameAnnotation: "kubectl ko",
		},
		Long: "Look into a cluster's network. Where the chart has installed kiln, a kubeconfig is enough.\n" +
			"Otherwise, away from a central host, set KILN_NB, KILN_SB and KILN_TLS_*, or KILN_CONFIG.",
	}
	root.AddCommand(traceCommand(), diagnoseCommand(), statusCommand(), topologyCommand(), flowsCommand(), chassisCommand(),
		captureCommand(), versionCommand(), getCommand())
	root.AddCommand(suggestCommand())
	root.AddCommand(planCommand(), reachCommand())
	root.AddCommand(observeCommand())
	backups := &cobra.Command{Use: "db", Short: "Back up the databases"}
	backups.AddCommand(backupCommand())
	addLocalFlags(backups.Commands()[0])
	root.AddCommand(append(toolCommands(), backups)...)
	root.AddCommand(uiCommand())
	offerToLaptops(root)
	return root
}

func toolCommands() []*cobra.Command {
	database := func(key string) func(*reach) ([]string, error) {
		return func(r *reach) ([]string, error) {
			remotes, err := r.remotes(key)
			return remote.DatabaseOptions(remotes, r.settings), err
		}
	}
	local := func(r *reach) ([]string, error) {
		dir := cmp.Or(r.settings["ovs-run-dir"], os.Getenv("OVS_RUNDIR"), config.DefaultOVSRunDir)
		return nil, os.Setenv("OVS_RUNDIR", dir)
	}
	return []*cobra.Command{
		toolCommand("ovn-nbctl", "on the Northbound", database("nb")), toolCommand("ovn-sbctl", "on the Southbound", database("sb")),
		toolCommand("ovs-vsctl", "on this host or a Node", local), toolCommand("ovs-ofctl", "on this host or a Node", local),
	}
}

// toolCommand becomes a stock tool, or has the cluster run it.
func toolCommand(tool, where string, prepare func(*reach) ([]string, error)) *cobra.Command {
	return &cobra.Command{
		Use: tool[len("ovn-"):] + " [ARGUMENT]...", Short: "Run " + tool + " " + where, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			addReachFlags(cmd)
			addLaptopFlags(cmd)
			args, err := takeOwnFlags(cmd, args)
			if err != nil {
				return err
			}
			isForSwitch := strings.HasPrefix(tool, "ovs-")
			l, err := findLaptop(cmd, isForSwitch && hasOwnSwitch())
			if err != nil {
				return err
			} else if l != nil {
				return l.runTool(args, isForSwitch)
			}
			path, err := exec.LookPath(tool)
			if err != nil {
				return fmt.Errorf("%s is not installed: %w", tool, err)
			}
			return withReach(func(r *reach, args []string) error {
				options, err := prepare(r)
				if err != nil {
					return err
				}
				return syscall.Exec(path, slices.Concat([]string{filepath.Base(path)}, options, args), os.Environ())
			})(cmd, args)
		},
	}
}

// takeOwnFlags sets those by which the databases are found, which no tool has, and returns the other arguments.
func takeOwnFlags(cmd *cobra.Command, args []string) (others []string, err error) {
	for ; len(args) > 0 && err == nil; args = args[1:] {
		flag, value, hasValue := strings.Cut(args[0], "=")
		name, isFlag := strings.CutPrefix(flag, "--")
		if !isFlag || name == "help" || cmd.Flags().Lookup(name) == nil || !hasValue && len(args) == 1 {
			others = append(others, args[0])
			continue
		}
		if !hasValue {
			args, value = args[1:], args[1]
		}
		err = cmd.Flags().Set(name, value)
	}
	return others, err
}
