package config

import (
	"net"
	"net/netip"
	"strings"
)

// ProbeKind is how a target is probed.
type ProbeKind string

// The kinds of probe.
const (
	ProbeICMP ProbeKind = "icmp"
	ProbeTCP  ProbeKind = "tcp"
	ProbeDNS  ProbeKind = "dns"
)

// ProbeTarget is something that each node tries to reach.
type ProbeTarget struct {
	// Text is the target as it was written.
	Text string
	Kind ProbeKind
	At   netip.AddrPort
	// Name is what a DNS server is asked for.
	Name string
}

func parseProbeTargets(c *Config, texts []string) error {
	const most, dnsPort = 32, "53"
	if len(texts) > most {
		return expected("at most 32 targets", texts[most])
	}
	for _, text := range texts {
		kind, rest, _ := strings.Cut(text, ":")
		t := ProbeTarget{Text: text, Kind: ProbeKind(kind)}
		switch t.Kind {
		case ProbeICMP:
			rest = net.JoinHostPort(rest, "0")
		case ProbeDNS:
			t.Name, rest, _ = strings.Cut(rest, "@")
			if _, err := netip.ParseAddr(rest); err == nil {
				rest = net.JoinHostPort(rest, dnsPort)
			}
		case ProbeTCP:
		default:
			rest = ""
		}
		var err error
		if t.At, err = netip.ParseAddrPort(rest); err != nil || t.Kind == ProbeDNS && t.Name == "" {
			return expected("icmp:IP, tcp:IP:PORT or dns:NAME@IP", text)
		}
		c.ProbeTargets = append(c.ProbeTargets, t)
	}
	return nil
}
