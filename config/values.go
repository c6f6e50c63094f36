package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

func expected(what, got string) error { return fmt.Errorf("expected %s, not %q", what, got) }

func parseRoles(c *Config, names []string) error {
	for _, name := range names {
		if name != "all" && Role(name) != RoleManager && !slices.Contains(allRoles, Role(name)) {
			return expected("db, northd, controller, node, manager or all", name)
		}
	}
	c.Roles = slices.DeleteFunc(slices.Clone(allRoles), func(r Role) bool {
		return !slices.Contains(names, string(r)) && !slices.Contains(names, "all")
	})
	if slices.Contains(names, string(RoleManager)) {
		c.Roles = append(c.Roles, RoleManager)
	}
	return nil
}

func parseName(c *Config, v []string) error {
	c.Name = v[0]
	if strings.ContainsFunc(c.Name, func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(" /,=", r) }) {
		return expected("a name without spaces, '/', ',' or '='", c.Name)
	}
	return nil
}

func parseLogLevel(c *Config, v []string) error {
	if c.LogLevel.UnmarshalText([]byte(v[0])) != nil {
		return expected("debug, info, warn or error", v[0])
	}
	return nil
}

func parseLogFormat(c *Config, v []string) error {
	c.LogJSON = v[0] == "json"
	if !c.LogJSON && v[0] != "text" {
		return expected("text or json", v[0])
	}
	return nil
}

func parseHTTPAddr(c *Config, v []string) error {
	_, port, _ := net.SplitHostPort(v[0])
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return expected("HOST:PORT", v[0])
	}
	c.HTTPAddr = v[0]
	return nil
}

func parseTruth(into *bool, value string) (err error) {
	if *into, err = strconv.ParseBool(value); err != nil {
		return expected("true or false", value)
	}
	return nil
}

func parseEncapIP(c *Config, v []string) (err error) {
	if c.EncapIP, err = netip.ParseAddr(v[0]); err != nil || c.EncapIP.IsUnspecified() {
		return expected("an IP address", v[0])
	}
	return nil
}

func parseAddrPort(value string) (netip.AddrPort, error) {
	address, err := netip.ParseAddrPort(value)
	if err != nil || address.Port() == 0 || address.Addr().IsUnspecified() {
		return address, expected("IP:PORT at which peers reach the member, such as 10.0.0.1:6643", value)
	}
	return address, nil
}

func parseDNSServers(c *Config, items []string) error {
	for _, item := range items {
		server, err := parseAddrPort(item)
		if ip, bare := netip.ParseAddr(item); bare == nil {
			server = netip.AddrPortFrom(ip, 53)
		} else if err != nil {
			return expected("IP or IP:PORT", item)
		}
		c.DNSServers = append(c.DNSServers, server)
	}
	return nil
}

func parsePairs(items []string, form string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, item := range items {
		key, value, ok := strings.Cut(item, "=")
		key = strings.TrimSpace(key)
		value = strings.TrimSpace(value)
		if _, repeated := pairs[key]; repeated {
			return nil, fmt.Errorf("%s is given twice", key)
		}
		pairs[key] = value
		if !ok || key == "" {
			return nil, expected(form, item)
		}
	}
	return pairs, nil
}

func parsePeers(c *Config, items []string) error {
	pairs, err := parsePairs(items, "NAME=IP:PORT")
	c.RaftPeers = map[string]netip.AddrPort{}
	taken := map[netip.AddrPort]bool{}
	for name, value := range pairs {
		address, err := parseAddrPort(value)
		if err != nil {
			return err
		}
		if taken[address] {
			return fmt.Errorf("two members have the address %v", address)
		}
		c.RaftPeers[name], taken[address] = address, true
	}
	return err
}

func parseNetworks(items []string) (networks []netip.Prefix, err error) {
	for _, item := range items {
		network, err := netip.ParsePrefix(item)
		if err != nil || network.IsSingleIP() {
			return nil, expected("a network such as 10.16.0.0/16", item)
		}
		networks = append(networks, network.Masked())
	}
	if len(networks) > 2 || len(networks) == 2 && networks[0].Addr().Is4() == networks[1].Addr().Is4() {
		return nil, errors.New("expected at most one network of each IP family")
	}
	return networks, nil
}
