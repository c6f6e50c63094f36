package main

import (
	"strings"

	"github.com/spf13/pflag"

	"kiln/config"
)

func writeSettings(p *page) {
	p.block("# Settings")
	p.block("Each setting is a key in `/etc/kiln/kiln.yaml`, a flag of `kiln run`, and a variable such as `KILN_RAFT_ADDR`.\n" +
		"A meaning that starts with a role and a colon applies to that role. [Configuration](../configuration.md) explains the roles,\n" +
		"the file and reloading. A setting without a yes under \"reload\" takes effect at the next start.")
	p.table("setting", "default", "reload", "meaning")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	config.AddFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		if config.IsSetting(flag.Name) {
			p.row(code(flag.Name), defaultOf(flag), yes(config.IsReloadable(flag.Name)), flag.Usage)
		}
	})
}

// defaultOf keeps what depends on this machine out of the page.
func defaultOf(flag *pflag.Flag) string {
	switch flag.Name {
	case "name":
		return "the host name"
	case "ovs-run-dir":
		return code(config.DefaultOVSRunDir)
	default:
		return code(strings.Trim(flag.DefValue, "[]"))
	}
}
