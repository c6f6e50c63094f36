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
		{"bgp-as", number, "", "node: the BGP speaker's own `AS`", func(c *Config, v []string) (err error) { c.BGP.AS, err = parseAS(v[0]); return err }},
		{"bgp-neighbors", list, "", "node: announce routes to these `NEIGHBORS`, as IP=AS,...", parseNeighbors},
		{"bgp-router-id", text, "", "node: the speaker's `ID` (default: an IPv4 address of the host)", func(c *Config, v []string) error {
			if c.BGP.RouterID, _ = netip.ParseAddr(v[0]); !c.BGP.RouterID.Is4() {
				return expected("an IPv4 address", v[0])
			}
			return nil
		}},
		{"bgp-password-file", text, "", "node: a `FILE` with the sessions' TCP MD5 password", func(c *Config, v []string) error { c.BGP.PasswordFile = v[0]; return nil }},
		{"bgp-hold-time", text, "90s", "node: the `TIME` after which a silent session ends", func(c *Config, v []string) error {
			if c.BGP.HoldTime, _ = time.ParseDuration(v[0]); c.BGP.HoldTime < 3*time.Second || c.BGP.HoldTime >= 1<<16*time.Second {
				return expected("a time from 3s to 18h", v[0])
			}
			return nil
		}},
		{"bgp-multihop", number, "1", "node: how many `HOPS` away a neighbour may be", func(c *Config, v []string) error {
			hops, err := strconv.ParseUint(v[0], 10, 8)
			if c.BGP.Multihop = uint8(hops); err != nil || hops == 0 {
				return expected("a number from 1 to 255", v[0])
			}
			return nil
		}},
		{"bgp-graceful-restart", truth, "", "node: ask the neighbours to keep the routes while kiln restarts", func(c *Config, v []string) error { return parseTruth(&c.BGP.GracefulRestart, v[0]) }},
		{"bgp-passive", truth, "", "node: wait on port 179 for the neighbours to connect", func(c *Config, v []string) error { return parseTruth(&c.BGP.Passive, v[0]) }},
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
