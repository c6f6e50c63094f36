package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kiln/agent/cli"
	"kiln/config"
)

const helpWidth = 130

func writeCommands(p *page) {
	commands := below(cli.Root("kiln"))
	p.block("# Commands")
	p.block("This is what `kiln COMMAND --help` prints. [Operations](../operations.md#running-commands) says where to run them.\n" +
		"`kiln completion SHELL` also prints the completion for bash, zsh or fish.")
	p.table("command", "job")
	for _, cmd := range commands {
		path := cmd.CommandPath()
		p.row(fmt.Sprintf("[%s](#%s)", code(path), strings.ReplaceAll(path, " ", "-")), cmd.Short)
	}
	for _, cmd := range commands {
		writeCommand(p, cmd)
	}
}

// below returns the commands that do something, and leaves out those that only group them.
func below(parent *cobra.Command) (list []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.Runnable() && !cmd.Hidden {
			list = append(list, cmd)
		}
		list = append(list, below(cmd)...)
	}
	return list
}

func writeCommand(p *page, cmd *cobra.Command) {
	p.block("## %s", cmd.CommandPath())
	description := cmd.Long
	if description == "" {
		description = cmd.Short + "."
	}
	p.block("%s", description)

	// A list of all settings under each such command would bury its own flags.
	takesSettings := cmd.Flag("raft-peers") != nil
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	own.AddFlagSet(cmd.LocalFlags())
	own.AddFlagSet(cmd.InheritedFlags())
	own.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Hidden || takesSettings && config.IsSetting(flag.Name) })
	parts := []string{cmd.UseLine()}
	if own.HasAvailableFlags() {
		parts = append(parts, strings.TrimRight(own.FlagUsagesWrapped(helpWidth), "\n"))
	}
	if cmd.HasExample() {
		parts = append(parts, "Examples:\n"+cmd.Example)
	}
	p.block("```\n%s\n```", strings.Join(parts, "\n\n"))
	if takesSettings {
		p.block("Each [setting](settings.md) is a flag of this command too.")
	}
}
