package config

import (
	"os"
	"strconv"
	"strings"
)

// Remote is how the process serves commands from a kubeconfig. It is off without a Namespace.
type Remote struct {
	// Namespace is kiln's own, which holds the Tickets.
	Namespace      string
	Port, NodePort uint16
}

// Pinger names the headless Service of the pingers. It is zero without them.
type Pinger struct{ Namespace, Service string }

// chartSettings are for what only the chart installs.
func chartSettings() []setting {
	return []setting{
		{
			name: "remote-namespace", shape: text, initial: "",
			usage: "with kubeconfig, serve commands from laptops, by the Tickets of this `NAMESPACE`; the chart sets it",
			apply: func(c *Config, v []string) error { c.Remote.Namespace = v[0]; return nil },
		},
		{
			name: "remote-port", shape: number, initial: "6646",
			usage: "the TCP `PORT` for commands from laptops, in a process without the role node",
			apply: func(c *Config, v []string) error { return parsePort(&c.Remote.Port, v[0]) },
		},
		{
			name: "remote-node-port", shape: number, initial: "6647",
			usage: "the TCP `PORT` for commands from laptops, in a process with the role node",
			apply: func(c *Config, v []string) error { return parsePort(&c.Remote.NodePort, v[0]) },
		},
		{
			name: "pinger-service", shape: text, initial: "",
			usage: "node: the pingers' Service, as `NAMESPACE/NAME`; the chart sets it",
			apply: parsePinger,
		},
	}
}

func parsePort(into *uint16, text string) error {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return expected("a port from 1 to 65535", text)
	}
	*into = uint16(port)
	return nil
}

func parsePinger(c *Config, v []string) error {
	c.Pinger.Namespace, c.Pinger.Service, _ = strings.Cut(v[0], "/")
	if c.Pinger.Namespace == "" || c.Pinger.Service == "" {
		return expected("NAMESPACE/NAME", v[0])
	}
	return nil
}

// IsOnThisHost reports whether the host, or the environment, has any sign of a kiln or of databases to use.
func IsOnThisHost() bool {
	for _, variable := range []string{"KILN_NB", "KILN_SB", "KILN_OBJECTS", "KILN_CONFIG", "KILN_RUN_DIR"} {
		if os.Getenv(variable) != "" {
			return true
		}
	}
	for _, path := range []string{defaultFile, DefaultRunDir} {
		_, err := os.Stat(path)
		if !os.IsNotExist(err) {
			return true
		}
	}
	return false
}
