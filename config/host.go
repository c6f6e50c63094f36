package config

import (
	"net/netip"
	"strconv"
	"strings"
)

// hostSettings are for what a host would otherwise have of kube-proxy.
func hostSettings() []setting {
	return []setting{
		{
			name: "lb-health-addr", shape: text, initial: ":10256",
			usage: "node: `IP:PORT` at which load balancers check this host, or none", apply: parseHealthAddr,
		},
		{
			name: "conntrack-per-core", shape: number, initial: "32768",
			usage: "node: raise the kernel's connection table to this `NUMBER` for each core; 0 leaves it alone",
			apply: parseConntrack,
		},
	}
}

func parseHealthAddr(c *Config, v []string) error {
	if v[0] == "none" {
		return nil
	}
	whole := v[0]
	if strings.HasPrefix(whole, ":") {
		whole = "0.0.0.0" + whole
	}
	at, err := netip.ParseAddrPort(whole)
	if err != nil || at.Port() == 0 {
		return expected("IP:PORT, :PORT or none", v[0])
	}
	c.HealthAddr = v[0]
	return nil
}

func parseConntrack(c *Config, v []string) error {
	n, err := strconv.ParseUint(v[0], 10, 20)
	if err != nil {
		return expected("a number from 0 to 1048575", v[0])
	}
	c.ConntrackPerCore = int(n)
	return nil
}

// Connections returns the least size of the kernel's connection table, or zero if that is left alone.
func (c *Config) Connections(cores int) int {
	const fewestCores = 4
	return c.ConntrackPerCore * max(cores, fewestCores)
}
