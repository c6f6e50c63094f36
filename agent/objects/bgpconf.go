package objects

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"time"
)

const KindBgpConf Kind = "BgpConf"

var _ = define(Descriptor[*BgpConf]{
	Kind: KindBgpConf, Group: KubeOVNGroup, Versions: v1, Plural: "bgp-confs",
	Declarable: true, IsReadByNodes: true, Concerns: AllHosts, Verbs: []string{"get", "patch"},
	Printed: []PrinterColumn{{"LocalASN", "integer", ".spec.localASN"}, {"PeerASN", "integer", ".spec.peerASN"}},
	New:     func() *BgpConf { return new(BgpConf) },
	Columns: []Column[*BgpConf]{
		nameColumn[*BgpConf](),
		{"AS", func(o *BgpConf) string { return fmt.Sprint(o.shownSpec().LocalAS) }},
		{"NEIGHBOURS", func(o *BgpConf) string { return strings.Join(o.shownSpec().Neighbors, ",") }},
		sourceColumn[*BgpConf](),
		statusColumn[*BgpConf](),
	},
})

// BgpConf is the sessions by which a VpcEgressGateway announces its addresses.
type BgpConf = Custom[BgpConfSpec, struct{}]

// BgpConfSpec is what the operator asks.
type BgpConfSpec struct {
	LocalAS         int64    `json:"localASN" range:"1,4294967295"`
	PeerAS          int64    `json:"peerASN" range:"1,4294967295"`
	RouterID        string   `json:"routerId,omitempty"`
	Neighbors       []string `json:"neighbours"`
	Password        string   `json:"password,omitempty"`
	HoldTime        string   `json:"holdTime,omitempty"`
	KeepaliveTime   string   `json:"keepaliveTime,omitempty"`
	ConnectTime     string   `json:"connectTime,omitempty"`
	Multihop        bool     `json:"ebgpMultiHop,omitzero"`
	GracefulRestart bool     `json:"gracefulRestart,omitzero"`
}

// BGPSpeaker is the same in the words of a VpcNatGateway.
type BGPSpeaker struct {
	Enabled         bool     `json:"enabled,omitzero"`
	LocalAS         int64    `json:"asn,omitzero" range:"0,4294967295"`
	PeerAS          int64    `json:"remoteAsn,omitzero" range:"0,4294967295"`
	RouterID        string   `json:"routerId,omitempty"`
	Neighbors       []string `json:"neighbors,omitempty"`
	Password        string   `json:"password,omitempty"`
	HoldTime        string   `json:"holdTime,omitempty"`
	GracefulRestart bool     `json:"enableGracefulRestart,omitzero"`
	ExtraArgs       []string `json:"extraArgs,omitempty"`
}

// A BGPSession is the settings for one neighbour, in real types. A zero time or address leaves the choice to the host.
type BGPSession struct {
	Neighbor, RouterID        netip.Addr
	LocalAS, PeerAS           uint32
	Password                  string
	Hold, Keepalive, Connect  time.Duration
	Multihop, GracefulRestart bool
}

// An Announced is a network that some Nodes announce for a gateway, with that gateway's address as its next hop.
type Announced struct {
	Network netip.Prefix `json:"network"`
	NextHop netip.Addr   `json:"nextHop"`
	// Node is empty if all the gateway's Nodes announce it.
	Node string `json:"node,omitempty"`
}

func (BgpConfSpec) kind() Kind { return KindBgpConf }

func (s BgpConfSpec) check(_ *Meta, errs *fieldErrors) {
	s.parse(errs, "spec.", "localASN", "peerASN", "neighbours")
}

// Sessions is for a spec that is valid.
func (s BgpConfSpec) Sessions() []BGPSession { return s.parse(new(fieldErrors), "", "", "", "") }

// Sessions returns none for a speaker that is off or invalid.
func (s BGPSpeaker) Sessions() []BGPSession {
	var errs fieldErrors
	if sessions := s.parse(&errs); len(errs) == 0 {
		return sessions
	}
	return nil
}

func (s BGPSpeaker) parse(errs *fieldErrors) []BGPSession {
	if !s.Enabled {
		return nil
	}
	conf := BgpConfSpec{
		LocalAS: s.LocalAS, PeerAS: s.PeerAS, RouterID: s.RouterID, Neighbors: s.Neighbors, Password: s.Password, HoldTime: s.HoldTime,
		GracefulRestart: s.GracefulRestart,
	}
	return conf.parse(errs, "spec.bgpSpeaker.", "asn", "remoteAsn", "neighbors")
}

// parse takes the names of the fields that the two kinds spell differently.
func (s BgpConfSpec) parse(errs *fieldErrors, path, local, peer, neighbors string) (sessions []BGPSession) {
	const mostNeighbors, longestPassword = 16, 80
	errs.addRange(path+local, int(s.LocalAS), 1, math.MaxUint32)
	errs.addRange(path+peer, int(s.PeerAS), 1, math.MaxUint32)
	errs.addLimit(path+neighbors, len(s.Neighbors), mostNeighbors)
	if len(s.Neighbors) == 0 {
		errs.add(path+neighbors, errRequired)
	}
	if len(s.Password) > longestPassword {
		errs.add(path+"password", fmt.Errorf("is longer than %d bytes", longestPassword))
	}
	session := BGPSession{
		LocalAS: uint32(s.LocalAS), PeerAS: uint32(s.PeerAS), Password: s.Password, Multihop: s.Multihop,
		GracefulRestart: s.GracefulRestart,
	}
	session.Hold = errs.addSeconds(path+"holdTime", s.HoldTime, 3*time.Second)
	session.Keepalive = errs.addSeconds(path+"keepaliveTime", s.KeepaliveTime, time.Second)
	session.Connect = errs.addSeconds(path+"connectTime", s.ConnectTime, time.Second)
	if session.Hold != 0 && session.Keepalive >= session.Hold {
		errs.add(path+"keepaliveTime", errors.New("must be shorter than holdTime"))
	}
	session.RouterID, _ = parseAddr(s.RouterID)
	if s.RouterID != "" && !session.RouterID.Is4() {
		errs.add(path+"routerId", fmt.Errorf("%.40q is not an IPv4 address", s.RouterID))
	}
	for i, text := range s.Neighbors {
		errs.add(fmt.Sprintf("%s%s[%d]", path, neighbors, i), checkUnicast(text))
		session.Neighbor, _ = parseAddr(text)
		sessions = append(sessions, session)
	}
	return sessions
}

// addSeconds returns zero for an empty text, and for the "0s" that Kube-OVN writes in its place.
func (errs *fieldErrors) addSeconds(field, text string, least time.Duration) time.Duration {
	const most = math.MaxUint16 * time.Second
	span, err := time.ParseDuration(cmp.Or(text, "0s"))
	if err != nil || span != 0 && (span < least || span > most) {
		errs.add(field, fmt.Errorf("%.40q is not a time from %v to %v", text, least, most))
	}
	return span
}
