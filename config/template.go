package config

import (
	"fmt"
	"slices"
	"strings"
)

// reloadable are the settings whose change needs no restart.
var reloadable = []string{
	"log-level", "tls-cert", "tls-key", "tls-ca", "manifests", "gateway", "gateway-label", "chassis-selector", "node-labels",
	"probe-targets",
}

// IsReloadable reports whether a reload applies a change of the setting.
func IsReloadable(name string) bool { return slices.Contains(reloadable, name) }

// NeedRestart names the settings that differ from those at the start, and that a reload cannot change.
func (c *Config) NeedRestart(start *Config) (names []string) {
	for _, s := range settings() {
		turnsTLS := s.name == "tls-cert" && (c.TLSCert == "") != (start.TLSCert == "")
		if turnsTLS || !IsReloadable(s.name) && !slices.Equal(c.texts[s.name], start.texts[s.name]) {
			names = append(names, s.name)
		}
	}
	return names
}

// Template returns a configuration file for one host, which explains every setting.
func Template() string {
	var out strings.Builder
	out.WriteString("# The settings of kiln, each with its default. Check changes with `kiln config check`.\n" +
		"# `systemctl reload kiln` applies those marked (reload), and the others need a restart.\n")
	for _, s := range settings() {
		usage := strings.ReplaceAll(s.usage, "`", "")
		line := fmt.Sprintf("#%s: %s", s.name, s.initial)
		if IsReloadable(s.name) {
			usage += " (reload)"
		}
		switch {
		case s.name == "role":
			line = "role: all"
		case s.name == "name":
			usage, line = usage+" (default: the host name)", "#name:"
		case s.shape == truth:
			line += "false"
		}
		fmt.Fprintf(&out, "\n# %s\n%s\n", usage, strings.TrimSpace(line))
	}
	return out.String()
}
