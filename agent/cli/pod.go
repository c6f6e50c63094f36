package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/inpod"
	"kiln/config"
)

func podCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pod", Short: "What the Pods of the chart run"}
	cmd.AddCommand(
		podRoleCommand("central", "Run the databases, northd and the controller", inpod.Central),
		podRoleCommand("manager", "Run the zones' manager", inpod.Manager),
		podRoleCommand("node", "Run the role node, or a zone", inpod.Node),
		podRoleCommand("chassis", "Run the role node for CobaltCore's OVNCentral", inpod.Chassis),
		podRoleCommand("operator", "Serve CobaltCore's OVNChassis", inpod.Operator),
		podOVSCommand(), podCleanCommand())
	return cmd
}

func podRoleCommand(name, short string, run func(context.Context, inpod.Process) error) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs}
	config.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		process, err := podProcess(cmd)
		if err != nil {
			return err
		}
		err = run(cmd.Context(), process)
		if !errors.Is(err, inpod.ErrRestart) {
			return err
		}
		// The kubelet would wait longer each time.
		process.Log.Info("starting anew", "cause", err)
		return syscall.Exec("/proc/self/exe", os.Args, os.Environ())
	}
	return cmd
}

func podProcess(cmd *cobra.Command) (inpod.Process, error) {
	given, err := config.LoadEach(cmd.Flags())
	if err != nil {
		return inpod.Process{}, err
	}
	process := inpod.Process{Level: new(slog.LevelVar), Chart: given}
	process.Level.Set(given.LogLevel)
	process.Log = newLogger(cmd.ErrOrStderr(), process.Level, given.LogJSON)
	process.Load = func(found inpod.Settings) (*config.Config, error) {
		for key, value := range found {
			flag := cmd.Flags().Lookup(key)
			if flag.Changed || slices.Contains(given.Given, key) {
				continue
			}
			if err := cmd.Flags().Set(key, value); err != nil {
				return nil, err
			}
		}
		return config.Load(cmd.Flags(), agent.Addresses{})
	}
	return process, nil
}

func addOVSFlags(cmd *cobra.Command, ovs *inpod.OpenVSwitch) {
	cmd.Flags().StringVar(&ovs.DataDir, "ovs-data-dir", "/var/lib/openvswitch", "the `DIR` of Open vSwitch's database")
}

func podOVSCommand() *cobra.Command {
	var ovs inpod.OpenVSwitch
	cmd := &cobra.Command{
		Use: "ovs", Short: "Run Open vSwitch, unless the host has its own", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ovs.Log = newLogger(cmd.ErrOrStderr(), slog.LevelInfo, false)
			return ovs.Run(cmd.Context())
		},
	}
	addOVSFlags(cmd, &ovs)
	cmd.Flags().StringVar(&ovs.RunDir, "ovs-run-dir", config.DefaultOVSRunDir, "the `DIR` of its sockets")
	return cmd
}

func podCleanCommand() *cobra.Command {
	var cleaning inpod.Cleaning
	cmd := &cobra.Command{
		Use: "clean", Short: "Undo what the chart's Pods have done to this host", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			cleaning.Node, err = config.LoadEach(cmd.Flags())
			if err != nil {
				return err
			}
			cleaning.OVS.Log = newLogger(cmd.ErrOrStderr(), slog.LevelInfo, false)
			cleaning.OVS.RunDir = cleaning.Node.OVSRunDir
			return cleaning.Run(cmd.Context())
		},
	}
	config.AddFlags(cmd.Flags())
	addOVSFlags(cmd, &cleaning.OVS)
	cmd.Flags().StringVar(&cleaning.CentralDir, "central-data-dir", "/var/lib/kiln-central", "the `DIR` of a central Pod's databases")
	return cmd
}
