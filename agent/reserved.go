package agent

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/node/hostnet"
	"kiln/agent/node/reserved"
	"kiln/agent/objects/kubernetes"
	"kiln/config"
	"kiln/datapath/wireguard"
	"kiln/ovsdb/jsonrpc"
)

func (a *agent) newReservations() *reserved.Monitor {
	return &reserved.Monitor{Remotes: a.remotes, Listeners: a.listeners, Links: hostnet.Links}
}

// remotes returns the servers that this process reaches over the network.
func (a *agent) remotes() (list []reserved.Remote) {
	add := func(role, address string) { list = append(list, reserved.Remote{Address: address, Role: role}) }
	databases := slices.Concat(a.NB, a.SB, a.withCentralHosts(a.home()), []string{a.node.ovs.Host().ExternalIDs["ovn-remote"]})
	for text := range strings.SplitSeq(strings.Join(databases, ","), ",") {
		remote, err := jsonrpc.ParseRemote(strings.TrimSpace(text))
		network, address, _ := strings.Cut(remote.String(), ":")
		if err == nil && network != "unix" {
			add("the database", address)
		}
	}
	if a.db != nil {
		for _, at := range a.RaftPeers {
			add("the Raft member", at.String())
		}
		for _, address := range a.db.Member.Status().Members {
			add("the Raft member", address)
		}
	}
	if store, ok := a.store().(*kubernetes.Store); ok {
		for _, address := range store.Servers() {
			add("the API server", address)
		}
	}
	const bgpPort = 179
	for ip := range a.BGP.Neighbors {
		add("the BGP neighbour", netip.AddrPortFrom(ip, bgpPort).String())
	}
	for _, peer := range a.Interconnect.Peers {
		for _, address := range peer.Addresses {
			add("the cluster "+peer.Name, address)
		}
	}
	return list
}

// listeners returns the ports at which other hosts reach this process.
func (a *agent) listeners() map[reserved.Port]string {
	ports := hostnet.Listeners()
	add := func(role, address string) {
		if strings.HasPrefix(address, ":") {
			address = "0.0.0.0" + address
		}
		at, err := netip.ParseAddrPort(address)
		if err == nil && !at.Addr().IsLoopback() {
			ports[reserved.Port{Protocol: reserved.TCP, Number: at.Port()}] = fmt.Sprintf("the port %d for %s", at.Port(), role)
		}
	}
	if c := a.chassis.Load(); c != nil && c.Encryption != wireguard.Off {
		ports[reserved.Port{Protocol: reserved.UDP, Number: wireguard.Port}] = fmt.Sprintf("the port %d for WireGuard", wireguard.Port)
	}
	if a.Has(config.RoleDB) {
		// A Connection row may open the usual ports at any time.
		for _, text := range slices.Concat([]string{"ptcp:6641", "ptcp:6642"}, a.NBListen, a.SBListen) {
			endpoint, _ := jsonrpc.ParseEndpoint(text)
			add("the database", endpoint.TCP.String())
		}
		add("Raft", a.RaftAddr.String())
	}
	add("commands from laptops", a.remoteAddr())
	if a.Remote.Namespace != "" {
		add("commands from laptops", fmt.Sprint(":", a.Remote.Port)) // a central Pod may come to this host
	}
	add("its metrics", a.HTTPAddr)
	add("load balancers' health checks", a.HealthAddr)
	for _, peer := range a.Interconnect.Peers {
		add("the cluster "+peer.Name, peer.Listen)
	}
	return ports
}
