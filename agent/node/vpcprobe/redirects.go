package vpcprobe

import (
	"net/netip"
	"slices"

	"kiln/agent/node/reserved"
	"kiln/datapath/nft"
)

// TableName is that of the nftables table with the redirects.
const TableName = "kiln-probes"

var (
	openSet   = nft.Set{Name: "open", By: nft.Endpoint}
	closedSet = nft.Set{Name: "closed", By: nft.Endpoint}
)

// redirects leads what the host itself sends to a target to the server, or refuses it.
type redirects struct {
	table  *nft.Table
	listen func(address string) (netip.AddrPort, error)
	// servers has that for IPv4 under true. Each starts with its first target.
	servers map[bool]netip.AddrPort
	isOpen  map[netip.AddrPort]bool
	// isClean means that the kernel's table is known to be empty.
	isClean bool
}

func newRedirects(listen func(address string) (netip.AddrPort, error)) *redirects {
	table := nft.NewTable(TableName, slices.Concat(openSet.Both(), closedSet.Both())...)
	return &redirects{table: table, listen: listen, servers: map[bool]netip.AddrPort{}}
}

func (d *redirects) close() { d.table.Close() }

func elementOf(at netip.AddrPort, isOpen bool) nft.Item {
	if isOpen {
		return openSet.Endpoint(reserved.TCP, at)
	}
	return closedSet.Endpoint(reserved.TCP, at)
}

func (d *redirects) sync(isOpen map[netip.AddrPort]bool) error {
	if len(isOpen) == 0 && d.isClean {
		return nil
	}
	if err := d.startServers(isOpen); err != nil {
		return err
	}
	for at, was := range d.isOpen {
		if is, exists := isOpen[at]; !exists || is != was {
			d.table.Put(elementOf(at, was), nft.Content{}, false)
		}
	}
	for at, is := range isOpen {
		if was, existed := d.isOpen[at]; !existed || is != was {
			d.table.Put(elementOf(at, is), nft.Content{}, true)
		}
	}
	d.isOpen = isOpen
	err := d.table.Sync()
	d.isClean = err == nil && len(isOpen) == 0
	return err
}

func (d *redirects) startServers(targets map[netip.AddrPort]bool) error {
	for at := range targets {
		if d.servers[at.Addr().Is4()].IsValid() {
			continue
		}
		address := "[::1]:0"
		if at.Addr().Is4() {
			address = "127.0.0.1:0"
		}
		server, err := d.listen(address)
		if err != nil {
			return err
		}
		d.servers[at.Addr().Is4()] = server
		d.putChain()
	}
	return nil
}

func (d *redirects) putChain() {
	const beforeServices = -110
	chain := nft.Content{Hook: nft.Hook{At: nft.Output, Priority: beforeServices, Translates: true}}
	for _, server := range d.servers {
		chain.Rules = append(chain.Rules, nft.Rule{nft.Lookup(closedSet.For(server.Addr())), nft.Reject},
			nft.Rule{nft.Lookup(openSet.For(server.Addr())), nft.DNAT(server)})
	}
	d.table.Put(nft.Item{Chain: "output"}, chain, true)
}
