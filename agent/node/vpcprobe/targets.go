package vpcprobe

import (
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// mostProbes bounds what one Pod can have the host do.
const mostProbes = 24

// A subject is a Pod with its probes of one port.
type subject struct {
	pod pod
	// probes is never empty.
	probes []objects.Probe
}

type pod struct {
	key  objects.Key
	port string
}

// A target is all Pods here that are probed at one address and port. The kubelet does not say which of them it means.
type target []subject

func declareTargets(e *derive.Engine, f *feed.Feed, needs *reserved.Tables, node string) *derive.Table[netip.AddrPort, target] {
	own := feed.Select(f, func(object objects.Object) (*objects.Pod, bool) {
		p := object.(*objects.Pod)
		return p, p.Spec.NodeName == node && p.Annotations[objects.AnnotationProbes] != ""
	}, objects.KindPod)
	layouts := derive.Map(feed.ReadNamed[*objects.Subnet](f, objects.KindSubnet), "Subnet's layout",
		func(_ *derive.Run, _ string, s *objects.Subnet) (objects.Layout, bool) { return s.InForce() })
	reached := derive.NewIndex(layouts, func(_ string, l objects.Layout) (rows.Only, bool) {
		return rows.Only{}, l.Vpc == objects.DefaultVpc
	})
	services := feed.Select(f, func(object objects.Object) ([]netip.Addr, bool) {
		s := object.(*objects.Service)
		return s.IPs(), s.Status.Vpc == objects.DefaultVpc
	}, objects.KindService)
	uses := hostUses{needs: needs, subnets: reached, services: map[bool]*derive.Index[netip.Addr, objects.Key, []netip.Addr]{}}
	for _, is4 := range []bool{true, false} {
		uses.services[is4] = derive.NewIndex(services, func(_ objects.Key, ips []netip.Addr) (netip.Addr, bool) {
			at := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Is4() == is4 })
			if at < 0 {
				return netip.Addr{}, false
			}
			return ips[at], true
		})
	}
	subjects := derive.NewCollector[netip.AddrPort, subject](e, "probed Pod")
	derive.Each(own, "probed Pod", func(r *derive.Run, key objects.Key, p *objects.Pod) {
		port, hasPort := p.Port()
		l, isInForce := layouts.Get(r, port.Subnet)
		// The host reaches a Pod on a physical network by that.
		if !hasPort || !isInForce || l.Vpc == objects.DefaultVpc || l.Vlan != "" || !objects.IsOwnProvider(l.Provider) {
			return
		}
		byPort := probesOf(r, p, port.IPs())
		for _, ip := range port.IPs() {
			if use := uses.of(r, ip); use != "" {
				r.Problem("the kubelet's probes do not reach it at %v, as this host needs that address for %s", ip, use)
				continue
			}
			for number, probes := range byPort {
				subjects.Emit(r, netip.AddrPortFrom(ip, number), subject{pod{key, p.PortName()}, probes})
			}
		}
	})
	targets := derive.Merge(subjects, func(_ netip.AddrPort, all []subject) (target, error) { return all, nil })
	derive.Each(targets, "probes that are alike", func(r *derive.Run, at netip.AddrPort, t target) {
		for _, s := range t {
			if t.hasTwinOf(s) {
				const format = "a Pod of another Vpc on this host has the same probe at %v, so both pass while either does"
				r.NoticeWith(s.pod.key.String(), format, at)
			}
		}
	})
	return targets
}

func probesOf(r *derive.Run, p *objects.Pod, own []netip.Addr) map[uint16][]objects.Probe {
	all := slices.DeleteFunc(p.Probes(), func(probe objects.Probe) bool {
		ip, _ := netip.ParseAddr(probe.Host)
		return probe.Host != "" && !slices.Contains(own, ip)
	})
	if len(all) > mostProbes {
		r.Problem("only the first %d of its probes reach it", mostProbes)
		all = all[:mostProbes]
	}
	byPort := map[uint16][]objects.Probe{}
	for _, probe := range all {
		if probe.Scheme == objects.GRPCProbe {
			r.Problem("a gRPC probe does not reach a Pod of a custom Vpc: use tcpSocket or exec")
		} else {
			byPort[probe.Port] = append(byPort[probe.Port], probe)
		}
	}
	return byPort
}

func (t target) hasTwinOf(s subject) bool {
	isTwin := func(theirs objects.Probe) bool {
		return slices.ContainsFunc(s.probes, func(own objects.Probe) bool {
			isAlike := own.Scheme == theirs.Scheme && own.Path == theirs.Path && slices.Equal(own.Headers, theirs.Headers)
			return isAlike || own.Scheme == objects.TCPProbe
		})
	}
	return slices.ContainsFunc(t, func(other subject) bool { return other.pod != s.pod && slices.ContainsFunc(other.probes, isTwin) })
}

// hostUses keeps a tenant from taking, by its own address and probe, a connection that the host means for something else.
type hostUses struct {
	needs    *reserved.Tables
	subnets  *derive.Index[rows.Only, string, objects.Layout]
	services map[bool]*derive.Index[netip.Addr, objects.Key, []netip.Addr]
}

func (u hostUses) of(r *derive.Run, ip netip.Addr) string {
	if use := u.needs.Address(r, ip); use != "" {
		return use
	}
	if _, use := u.needs.Route(r, netip.PrefixFrom(ip, ip.BitLen())); use != "" {
		return use
	}
	for name, l := range u.subnets.All(r, rows.Only{}) {
		if b, _ := l.Block(ip); b.CIDR.Contains(ip) {
			return "the Subnet " + name
		}
	}
	if key, _, exists := u.services[ip.Is4()].First(r, ip); exists {
		return "the " + key.String()
	}
	return ""
}
