package config

import (
	"net/netip"
	"strconv"
	"time"
)

// BGP is the settings of the speaker, which runs if it has neighbours.
type BGP struct {
	AS uint32
	// Neighbors has the AS of each.
	Neighbors                map[netip.Addr]uint32
	RouterID                 netip.Addr
	PasswordFile             string
	HoldTime                 time.Duration
	Multihop                 uint8
	GracefulRestart, Passive bool
}

func bgpSettings() []setting {
	return []setting{
		{
			name: "bgp-as", shape: number, initial: "", usage: "node: the BGP speaker's own `AS`",
			apply: func(c *Config, v []string) (err error) { c.BGP.AS, err = parseAS(v[0]); return err },
		},
		{
			name: "bgp-neighbors", shape: list, initial: "", usage: "node: announce routes to these `NEIGHBORS`, as IP=AS,...",
			apply: parseNeighbors,
		},
		{name: "bgp-router-id", shape: text, initial: "", usage: "node: the speaker's `ID` (default: an IPv4 address of the host)",
			apply: func(c *Config, v []string) error {
				c.BGP.RouterID, _ = netip.ParseAddr(v[0])
				if !c.BGP.RouterID.Is4() {
					return expected("an IPv4 address", v[0])
				}
				return nil
			}},
		{
			name: "bgp-password-file", shape: text, initial: "", usage: "node: a `FILE` with the sessions' TCP MD5 password",
			apply: func(c *Config, v []string) error { c.BGP.PasswordFile = v[0]; return nil },
		},
		{name: "bgp-hold-time", shape: text, initial: "90s", usage: "node: the `TIME` after which a silent session ends",
			apply: func(c *Config, v []string) error {
				c.BGP.HoldTime, _ = time.ParseDuration(v[0])
				if c.BGP.HoldTime < 3*time.Second || c.BGP.HoldTime >= 1<<16*time.Second {
					return expected("a time from 3s to 18h", v[0])
				}
				return nil
			}},
		{name: "bgp-multihop", shape: number, initial: "1", usage: "node: how many `HOPS` away a neighbour may be",
			apply: func(c *Config, v []string) error {
				hops, err := strconv.ParseUint(v[0], 10, 8)
				c.BGP.Multihop = uint8(hops)
				if err != nil || hops == 0 {
					return expected("a number from 1 to 255", v[0])
				}
				return nil
			}},
		{
			name: "bgp-graceful-restart", shape: truth, initial: "",
			usage: "node: ask the neighbours to keep the routes while kiln restarts", apply: func(c *Config, v []string) error {
				return parseTruth(&c.BGP.GracefulRestart, v[0])
			},
		},
		{
			name: "bgp-passive", shape: truth, initial: "", usage: "node: wait on port 179 for the neighbours to connect",
			apply: func(c *Config, v []string) error { return parseTruth(&c.BGP.Passive, v[0]) },
		},
	}
}

func parseAS(text string) (uint32, error) {
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil || n == 0 {
		return 0, expected("an AS number from 1 to 4294967295", text)
	}
	return uint32(n), nil
}

func parseNeighbors(c *Config, items []string) error {
	pairs, err := parsePairs(items, "IP=AS")
	c.BGP.Neighbors = map[netip.Addr]uint32{}
	for address, number := range pairs {
		ip, err := netip.ParseAddr(address)
		if err != nil {
			return expected("an IP address", address)
		}
		if c.BGP.Neighbors[ip.Unmap()], err = parseAS(number); err != nil {
			return err
		}
	}
	return err
}
