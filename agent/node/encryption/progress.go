// Package encryption takes a host through the stages of encrypting its tunnels, and keeps its key.
//
// No host directs the others. Each announces its stage, and takes the next step once no peer is behind it. So two
// hosts are at most one stage apart, and no packet is lost. A host that is behind for too long is left behind.
package encryption

import (
	"time"

	"kiln/datapath/wireguard"
)

// patience is how long a stage waits for the slowest peer. Two stages wait, in either direction.
const patience = 15 * time.Second

// A Setting is what the Southbound asks for.
type Setting struct {
	// IsEnabled counts only if IsGiven. A database that was made anew does not say, and changes nothing.
	IsGiven, IsEnabled bool
	// IsIPsec asks for the same, and allows no time in clear: its client takes nb_cfg as the promise.
	IsIPsec bool
	// KeyGeneration counts only if HasKeyGeneration.
	HasKeyGeneration bool
	KeyGeneration    int
}

// A Spread is the stages of the peers that can encrypt. Without any, Least is On and Most is Off.
type Spread struct{ Least, Most wireguard.Stage }

// A Cluster is what a host knows of the others.
type Cluster struct {
	Setting Setting
	Peers   Spread
	// IsCurrent means that this is neither an old view nor a part of one. No other may lead towards clear.
	IsCurrent bool
}

// progress is the host's place among the stages.
type progress struct {
	isEnabled bool
	stage     wireguard.Stage
	// hasSeenOff means that this process has known the cluster to be in clear. A host that
	// is new, or was away, has no connection to spare, and must not send in clear at all.
	hasSeenOff bool
	isRising   bool
	// deadline is when the host stops waiting for its peers, or zero if it has arrived.
	deadline time.Time
}

// advance takes at most one step, unless the host must encrypt at once.
func (p *progress) advance(now time.Time, c Cluster, hasMetAll, isUnable bool) {
	p.follow(c)
	isRising := p.isEnabled || c.Setting.IsIPsec
	if isRising != p.isRising {
		p.isRising = isRising
		p.deadline = time.Time{}
	}
	isLate := !p.deadline.IsZero() && !now.Before(p.deadline)
	next := p.stage
	switch {
	case isRising:
		next = p.rise(c, isLate, hasMetAll, isUnable)
	case c.IsCurrent:
		p.hasSeenOff = true
		next = p.fall(c, isLate, isUnable)
	}
	isWaiting := isRising && next != wireguard.On || !isRising && c.IsCurrent && next != wireguard.Off
	if !isWaiting {
		p.deadline = time.Time{}
	} else if next != p.stage || p.deadline.IsZero() {
		p.deadline = now.Add(patience)
	}
	p.stage = next
}

func (p *progress) follow(c Cluster) {
	switch {
	case c.Setting.IsGiven && c.Setting.IsEnabled:
		p.isEnabled = true
	case c.IsCurrent && (c.Setting.IsGiven || c.Setting.IsIPsec):
		p.isEnabled = false
	}
}

func (p *progress) rise(c Cluster, isLate, hasMetAll, isUnable bool) wireguard.Stage {
	if !p.hasSeenOff || c.Setting.IsIPsec || c.Peers.Most == wireguard.On || isUnable {
		return wireguard.On
	}
	isReady := c.IsCurrent && c.Peers.Least >= p.stage && (p.stage != wireguard.Listening || hasMetAll)
	if isReady || isLate {
		return min(p.stage+1, wireguard.On)
	}
	return p.stage
}

func (p *progress) fall(c Cluster, isLate, isUnable bool) wireguard.Stage {
	if isUnable {
		return wireguard.Off
	}
	if c.Peers.Most <= p.stage || isLate {
		return max(p.stage-1, wireguard.Off)
	}
	return p.stage
}
