package wireguard

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

const (
	// keepalive also makes the kernel begin a handshake as soon as it has a peer. So of two
	// hosts, the one that learns of the other last sets up the session, without waiting for a packet.
	keepalive = 25 * time.Second
	// Two handshakes that cross both fail, and the kernel tries again only after 5 s. Until then,
	// one of the two hosts starts afresh after pauses that double.
	firstPatience, lastPatience = 250 * time.Millisecond, 2 * time.Second
)

// A Peer is another host's tunnel endpoints. The encrypted packets for all of them go to the first.
type Peer struct{ Addresses []netip.Addr }

// peers is the device's keys.
type peers struct {
	wanted  map[Key]Peer
	changed map[Key]struct{}
	// unwanted are yet to be removed.
	unwanted map[Key]struct{}
	// awaited holds those that have not had a handshake, and checkAt is when to look at them, or zero.
	awaited map[Key]handshake
	checkAt time.Time
}

// A handshake has no patience once it is left to the kernel.
type handshake struct {
	since    time.Time
	patience time.Duration
}

func newPeers() peers {
	return peers{wanted: map[Key]Peer{}, changed: map[Key]struct{}{}, unwanted: map[Key]struct{}{}, awaited: map[Key]handshake{}}
}

// Put changes what is wanted of the peer with a public key.
func (p *peers) Put(key Key, peer Peer, exists bool) {
	if exists {
		p.wanted[key] = peer
		p.changed[key] = struct{}{}
		delete(p.unwanted, key)
		return
	}
	p.unwanted[key] = struct{}{}
	delete(p.wanted, key)
	delete(p.changed, key)
	delete(p.awaited, key)
}

// HasMetAll reports whether there has been a handshake with each peer.
func (p *peers) HasMetAll() bool { return len(p.awaited)+len(p.changed) == 0 }

func (p *peers) syncPeers(private Key, hasAllPeers bool) error {
	if !p.checkAt.IsZero() && !time.Now().Before(p.checkAt) {
		return p.repairPeers(private, hasAllPeers)
	}
	if len(p.changed) == 0 && (len(p.unwanted) == 0 || !hasAllPeers) {
		return nil
	}
	return withClient(func(client *wgctrl.Client) error { return p.write(client, wgtypes.Config{}, hasAllPeers) })
}

func withClient(work func(*wgctrl.Client) error) error {
	client, err := wgctrl.New()
	if err == nil {
		defer client.Close()
		err = work(client)
	}
	if err != nil {
		return fmt.Errorf("set the keys of %s, with the UDP port %d: %w", Link, Port, err)
	}
	return nil
}

// repairPeers reads the device, and writes what differs.
func (p *peers) repairPeers(private Key, hasAllPeers bool) error {
	return withClient(func(client *wgctrl.Client) error {
		device, err := client.Device(Link)
		if err != nil {
			return err
		}
		var config wgtypes.Config
		if device.ListenPort != Port {
			config.ListenPort = new(Port)
		}
		// The kernel changes some bits of a private key, so the public ones are compared.
		if device.PublicKey != private.PublicKey() {
			config.PrivateKey = &private
			// The sessions end with the key, and only a peer that is new has a handshake at once.
			config.ReplacePeers = true
			device.Peers = nil
			clear(p.awaited)
		}
		config.Peers = p.compare(device.Peers, private.PublicKey())
		return p.write(client, config, hasAllPeers)
	})
}

// compare notes the peers that differ as changed, and returns the removals that must come first.
// It leaves an endpoint alone, as the kernel follows a peer that sends from another address.
func (p *peers) compare(present []wgtypes.Peer, own Key) (removals []wgtypes.PeerConfig) {
	isRight := map[Key]bool{}
	for _, have := range present {
		key := have.PublicKey
		want, isWanted := p.wanted[key]
		if !isWanted {
			p.unwanted[key] = struct{}{}
			continue
		}
		isRight[key] = have.Endpoint != nil && hasAddresses(have, want.Addresses)
		h, isAwaited := p.awaited[key]
		switch {
		case !have.LastHandshakeTime.IsZero():
			delete(p.awaited, key)
		case !isAwaited || h.patience == 0 || time.Since(h.since) < h.patience:
		case h.patience > lastPatience:
			p.awaited[key] = handshake{}
		default:
			p.awaited[key] = handshake{since: time.Now(), patience: 2 * h.patience}
			if bytes.Compare(own[:], key[:]) < 0 {
				removals = append(removals, wgtypes.PeerConfig{PublicKey: key, Remove: true})
				isRight[key] = false
			}
		}
	}
	for key := range p.wanted {
		if !isRight[key] {
			p.changed[key] = struct{}{}
		}
	}
	return removals
}

func hasAddresses(peer wgtypes.Peer, addresses []netip.Addr) bool {
	for _, network := range peer.AllowedIPs {
		prefix, _ := netipx.FromStdIPNet(&network)
		if !prefix.IsSingleIP() || !slices.Contains(addresses, prefix.Addr()) {
			return false
		}
	}
	return len(peer.AllowedIPs) == len(addresses)
}

// write adds the changed peers to a configuration, and gives that to the kernel.
func (p *peers) write(client *wgctrl.Client, config wgtypes.Config, hasAllPeers bool) error {
	if hasAllPeers {
		for key := range p.unwanted {
			config.Peers = append(config.Peers, wgtypes.PeerConfig{PublicKey: key, Remove: true})
		}
		// If the write fails, the next repair finds them again.
		clear(p.unwanted)
	}
	for key := range p.changed {
		config.Peers = append(config.Peers, p.wanted[key].config(key))
		if _, isAwaited := p.awaited[key]; !isAwaited {
			p.awaited[key] = handshake{since: time.Now(), patience: firstPatience}
		}
	}
	p.checkAt = p.nextCheck()
	if config.PrivateKey == nil && config.ListenPort == nil && len(config.Peers) == 0 {
		return nil
	}
	err := client.ConfigureDevice(Link, config)
	if err == nil {
		clear(p.changed)
	}
	return err
}

func (p *peers) nextCheck() (first time.Time) {
	for _, h := range p.awaited {
		at := h.since.Add(h.patience)
		if h.patience != 0 && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	// A check reads all peers, so many that come one by one share it.
	if soonest := time.Now().Add(firstPatience); !first.IsZero() && first.Before(soonest) {
		return soonest
	}
	return first
}

func (p Peer) config(key Key) wgtypes.PeerConfig {
	config := wgtypes.PeerConfig{
		PublicKey: key, Endpoint: net.UDPAddrFromAddrPort(netip.AddrPortFrom(p.Addresses[0], Port)),
		PersistentKeepaliveInterval: new(keepalive), ReplaceAllowedIPs: true,
	}
	for _, ip := range p.Addresses {
		config.AllowedIPs = append(config.AllowedIPs, *netipx.PrefixIPNet(netip.PrefixFrom(ip, ip.BitLen())))
	}
	return config
}
