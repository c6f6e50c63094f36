package setup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kiln/agent/admission"
	"kiln/config"
	"kiln/datapath/host"
	"kiln/ovsdb/jsonrpc"
)

// ownSettings say to which cluster a host belongs, so the commands write them.
var ownSettings = []string{"tls-cert", "tls-key", "tls-ca", "tls-central", "raft-peers", "raft-join", "nb", "sb", "objects"}

var pathSettings = []string{
	"data-dir", "run-dir", "ovs-run-dir", "backup-dir", "manifests", "kubeconfig", "interconnect", "bgp-password-file", "cni-bin-dir",
	"cni-conf-dir",
}

func (h *Host) name() string {
	hostname, _ := os.Hostname()
	return cmp.Or(h.given.First("name"), hostname)
}

// baseSettings are the operator's, and those that every host has.
func (h *Host) baseSettings() (config.Values, error) {
	values := maps.Clone(h.given)
	for _, key := range ownSettings {
		if len(values[key]) > 0 {
			return nil, fmt.Errorf("%s is given, but this command sets it: leave it out of the flags, the environment and %s", key,
				h.configFile)
		}
	}
	if err := admission.CheckName(h.name()); err != nil {
		return nil, fmt.Errorf("%w; give --name", err)
	}
	// The file that comes with the package has this.
	if values.First("role") == "all" && !h.Flags.Changed("role") {
		delete(values, "role")
	}
	// The unit has another working directory.
	for _, key := range pathSettings {
		if len(values[key]) > 0 {
			path, err := filepath.Abs(values.First(key))
			if err != nil {
				return nil, err
			}
			values[key] = []string{path}
		}
	}
	files := h.files()
	values["name"] = []string{h.name()}
	values["tls-cert"] = []string{files.Cert}
	values["tls-key"] = []string{files.Key}
	values["tls-ca"] = []string{files.CA}
	return values, nil
}

func preset(values config.Values, key string, value ...string) {
	if len(values[key]) == 0 && len(value) > 0 {
		values[key] = value
	}
}

func hasRole(values config.Values, role config.Role) bool {
	roles := values["role"]
	return slices.Contains(roles, string(role)) || role != config.RoleManager && slices.Contains(roles, "all")
}

func (h *Host) presetCentral(values config.Values, address netip.Addr) {
	listener := address.String()
	if address.Is6() {
		listener = "[" + listener + "]"
	}
	preset(values, "raft-addr", netip.AddrPortFrom(address, raftPort).String())
	preset(values, "sb-listen", fmt.Sprintf("pssl:%d:%s", southboundPort, listener))
	decides := hasRole(values, config.RoleController) || hasRole(values, config.RoleManager)
	if decides && len(values["kubeconfig"]) == 0 {
		preset(values, "manifests", h.path("manifests"))
	}
}

func (h *Host) founderSettings() (config.Values, error) {
	values, err := h.baseSettings()
	if err != nil {
		return nil, err
	}
	address, err := h.founderAddress()
	if err != nil {
		return nil, err
	}
	preset(values, "role", "all")
	if !hasRole(values, config.RoleDB) {
		return nil, errors.New("the first host needs the role db")
	}
	if !hasRole(values, config.RoleManager) && !hasRole(values, config.RoleNorthd) {
		h.say("note: no worker gets ready until some central host has the role northd")
	}
	if hasRole(values, config.RoleNode) {
		preset(values, "encap-ip", address.String())
	}
	h.presetCentral(values, address)
	return values, nil
}

// founderAddress does not guess among several, as the default route may well lead to the internet.
func (h *Host) founderAddress() (netip.Addr, error) {
	raft, _ := netip.ParseAddrPort(h.given.First("raft-addr"))
	encap, _ := netip.ParseAddr(h.given.First("encap-ip"))
	if given := cmp.Or(h.Address, raft.Addr(), encap); given.IsValid() {
		return given, nil
	}
	var four, six []host.Network
	for _, n := range host.Networks() {
		switch ip := n.Address.Addr(); {
		case !slices.Contains(host.LastingAddresses(n.Name), ip):
		case ip.Is4():
			four = append(four, n)
		default:
			six = append(six, n)
		}
	}
	candidates := four
	if len(four) == 0 {
		candidates = six
	}
	switch len(candidates) {
	case 0:
		return netip.Addr{}, errors.New("this host has no address on a link that is up: bring one up")
	case 1:
		return candidates[0].Address.Addr(), nil
	}
	var choices []string
	for _, n := range candidates {
		choices = append(choices, fmt.Sprintf("  --address %v   (%s)", n.Address.Addr(), n.Name))
	}
	return netip.Addr{}, fmt.Errorf("this host has several addresses. Say at which one the other hosts reach it:\n%s",
		strings.Join(choices, "\n"))
}

func (h *Host) joinerSettings(offer admission.Offer, isCentral bool) (config.Values, error) {
	values, err := h.baseSettings()
	if err != nil {
		return nil, err
	}
	address := cmp.Or(h.Address, offer.Local)
	preset(values, "tls-central", offer.Unmarked...)
	switch {
	case isCentral:
		preset(values, "role", offer.Roles...)
		h.takeOver(values, offer)
		h.presetCentral(values, address)
		values["raft-join"] = slices.Sorted(maps.Values(offer.Members))
		if !hasRole(values, config.RoleDB) {
			return nil, errors.New("a central host needs the role db")
		}
	case len(values["role"]) > 0 && values.First("role") != string(config.RoleNode):
		return nil, errors.New("a worker has only the role node: for others, join with --central")
	case values.First("zone") == "true" && !offer.HasZones:
		return nil, errors.New("the cluster has no zones: leave --zone out")
	case offer.HasZones:
		values["zone"] = []string{"true"}
		values["role"] = []string{"all"}
		h.takeOver(values, offer)
		if len(values["kubeconfig"]) == 0 {
			values["objects"] = offer.Remotes
		}
	default:
		values["role"] = []string{string(config.RoleNode)}
		values["sb"] = offer.Remotes
		h.takeOver(values, offer)
	}
	if hasRole(values, config.RoleNode) {
		preset(values, "encap-ip", h.tunnelAddress(offer, address).String())
	}
	return values, nil
}

// nodeSettings are those of the cluster's that a host with only that role uses.
var nodeSettings = []string{"kubeconfig", "gateway-label", "chassis-selector"}

func (h *Host) takeOver(values config.Values, offer admission.Offer) {
	for _, key := range slices.Sorted(maps.Keys(offer.Settings)) {
		switch {
		case !hasRole(values, config.RoleDB) && !slices.Contains(nodeSettings, key):
		case !config.IsSetting(key):
			h.say("note: %s has the setting %s, which this kiln does not know", offer.Name, key)
		case len(values[key]) > 0 && key == "kubeconfig":
		case len(values[key]) > 0 && !slices.Equal(values[key], offer.Settings[key]):
			h.say("note: %s is %s here, but %s on %s", key, values.First(key), strings.Join(offer.Settings[key], ","), offer.Name)
		default:
			values[key] = offer.Settings[key]
		}
	}
}

// tunnelAddress follows a cluster whose tunnels have a network of their own.
func (h *Host) tunnelAddress(offer admission.Offer, address netip.Addr) netip.Addr {
	isShared := slices.ContainsFunc(offer.Remotes, func(text string) bool { return addressOf(text).Addr() == offer.TunnelIP })
	if source, ok := sourceTowards(offer.TunnelIP); ok && !isShared {
		return source
	}
	return address
}

func addressOf(remote string) netip.AddrPort {
	parsed, _ := jsonrpc.ParseRemote(remote)
	_, text, _ := strings.Cut(parsed.String(), ":")
	address, _ := netip.ParseAddrPort(text)
	return address
}

// sourceTowards sends nothing.
func sourceTowards(ip netip.Addr) (netip.Addr, bool) {
	if !ip.IsValid() {
		return netip.Addr{}, false
	}
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, genevePort)))
	if err != nil {
		return netip.Addr{}, false
	}
	defer conn.Close()
	source, err := netip.ParseAddrPort(conn.LocalAddr().String())
	return source.Addr().Unmap(), err == nil
}
