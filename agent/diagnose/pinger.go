package diagnose

import (
	"errors"
	"fmt"
	"slices"

	"kiln/agent/pinger"
)

// examinePinger follows examineProbes, whose findings explain some of the losses.
// What many Nodes would find alike is one finding, which names them.
func (h Host) examinePinger(r *Report) {
	failure := h.Pinger.Failure
	switch {
	case errors.Is(failure, pinger.ErrUnreached):
		r.add(Finding{
			Check: Pinger, Where: h.Name, Cause: failure.Error(),
			Remedy: "see `kiln trace node/" + h.Name + " ADDRESS tcp 8080`, and the host's firewall; no policy may close the pingers",
		})
		return
	case failure != nil:
		r.add(Finding{
			Check: Pinger, Where: "the pingers", Cause: "a Node's Pod network is not probed: " + failure.Error(), Warning: true,
			Remedy: "see the Pods of the DaemonSet kiln-pinger", Hosts: []string{h.Name},
		})
		return
	}
	r.Pingers++
	for _, what := range h.Pinger.Skipped {
		r.add(Finding{
			Check: Pinger, Where: "the pingers", Cause: "they do not probe " + what, Warning: true, Hosts: []string{h.Name},
			Remedy: "mend that; for a cluster without DNS, set the chart's pinger.dns to false",
		})
	}
	for _, loss := range h.Pinger.Lost {
		if !h.explains(r, loss) {
			r.add(h.findingFor(loss))
		}
	}
}

// explains reports whether the host fails in the same way, so that the Pod network is not the cause.
func (h Host) explains(r *Report, loss pinger.Loss) bool {
	switch loss.Key.Path {
	case pinger.ToNode:
		return !loss.HostIsAnswered
	case pinger.ToPod, pinger.ToPodIPv6:
		return slices.ContainsFunc(r.Findings, func(f Finding) bool {
			return f.Peer == loss.Key.Target && (f.Check == Tunnel || f.Check == Underlay)
		})
	}
	return h.Probes.Lost(loss.Key.Path, loss.Key.Target)
}

func (h Host) findingFor(loss pinger.Loss) Finding {
	f := Finding{Check: Pinger, Hosts: []string{h.Name}, Remedy: "`kiln trace` from a pinger's Pod shows the way"}
	target, at := loss.Key.Target, loss.To.At
	switch loss.Key.Path {
	case pinger.ToPod, pinger.ToPodIPv6:
		f.Where, f.Peer = "the pinger on "+target, target
		f.Cause = fmt.Sprintf("Pods of other Nodes get no answer from it at %v", at.Addr())
	case pinger.ToNode:
		f.Where, f.Peer = "the Node "+target, target
		f.Cause = fmt.Sprintf("Pods get no answer from it at %v, although their hosts do", at.Addr())
	case pinger.ToAPIServer:
		f.Where = "the Service default/kubernetes"
		f.Cause = fmt.Sprintf("Pods cannot connect to the API server at %v", at)
	case pinger.ToDNS:
		f.Where = "the cluster's DNS"
		f.Cause = fmt.Sprintf("Pods cannot resolve %s at %v", loss.To.Name, at.Addr())
		f.Remedy = "check the DNS server's Pods; " + f.Remedy
	default:
		f.Where = "the probe target " + target
		f.Cause = "it answers hosts, but not their Pods"
	}
	return f
}
