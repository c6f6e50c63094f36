package hostnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"kiln/agent/health"
	"kiln/agent/node/provider"
	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/datapath/host"
)

const (
	probeInterval  = 250 * time.Millisecond
	listenInterval = 2 * time.Second
	// A gateway is silent after so many probes in a row.
	probesMissed = 4
	// echoPort is where, on its address on join, the agent of a possible holder of an address shows that it runs.
	echoPort = 9107
)

// A watcher keeps on the Node what the controller needs to know of the host. Above all it
// probes, through the logical network, the gateways that the controller has named.
type watcher struct {
	Config
	providers *provider.Keeper
	names     nameWatcher
	missed    map[string]int
	// hidesSince is zero while clients keep their addresses.
	hidesSince time.Time
	listens    string
	listenedAt time.Time

	echo   *net.UDPConn
	echoer sync.WaitGroup
}

func (w *watcher) run(ctx context.Context, store objects.Store) {
	standing, uplinks, hiding := w.Health.NewStanding(), w.Health.NewStanding(), w.Health.NewStanding()
	w.names.namespaceAt = w.NamespaceAt
	defer w.names.close()
	defer w.answerAt(netip.Addr{})
	for next := time.Now(); wait.For(ctx, nil, next); {
		next = time.Now().Add(probeInterval)
		own := store.View().Node(w.Node)
		if own == nil {
			continue
		}
		watched := own.List(objects.AnnotationWatch)
		silent := w.probe(ctx, watched, next)
		w.OnDead(w.deadAgents(watched, silent))
		notes := map[string]string{objects.AnnotationSilent: strings.Join(silent, ","), objects.AnnotationNetworks: ownNetworks()}
		notes[objects.AnnotationSpeaks] = w.Speaks()
		notes[objects.AnnotationListens] = w.listeners(own)
		if isDrained, isKnown := w.Drained(); isKnown {
			notes[objects.AnnotationDrained] = trueOrAbsent(isDrained)
		}
		if needs := w.Reserved.Host(); needs != nil {
			notes[objects.AnnotationReserved] = describeNeeds(*needs)
		}
		if does, isKnown := w.Returns(); isKnown {
			notes[objects.AnnotationKeepsClients] = describeReturns(does)
			w.reportHiding(hiding, own, does)
		}
		if report := w.providers.Report(); report != nil {
			uplinks.Replace(append(providerFaults(report), providerFaults(w.providers.VlanFaults())...)...)
			text, _ := json.Marshal(report, json.Deterministic(true))
			notes[objects.AnnotationProviders] = strings.TrimPrefix(string(text), "{}")
		}
		var err error
		if notes[objects.AnnotationNames], err = w.names.follow(own); err != nil {
			standing.Replace(health.Problem{Subject: "DNS names with a wildcard", Message: err.Error()})
		} else {
			standing.Replace()
		}
		maps.DeleteFunc(notes, func(key, value string) bool { return own.Annotations[key] == value })
		if len(notes) > 0 {
			patching, cancel := context.WithTimeout(ctx, auditInterval)
			// If it fails, the next round tries again.
			_ = store.Patch(patching, objects.Patch{Key: own.Key(), UID: own.UID, Annotations: notes})
			cancel()
		}
	}
}

// listeners keeps what the Node has if the kernel does not tell.
func (w *watcher) listeners(own *objects.Node) string {
	if time.Since(w.listenedAt) < listenInterval {
		return w.listens
	}
	w.listenedAt = time.Now()
	ports, err := host.PrivilegedListeners()
	w.listens = strings.ReplaceAll(strings.Trim(fmt.Sprint(ports), "[]"), " ", ",")
	if err != nil {
		w.listens = own.Annotations[objects.AnnotationListens]
	}
	return w.listens
}

// trueOrAbsent returns the value of an annotation that is removed while it does not hold.
func trueOrAbsent(holds bool) string {
	if holds {
		return "true"
	}
	return ""
}

// reportHiding gives northd some time for a host that is new.
func (w *watcher) reportHiding(standing *health.Standing, own *objects.Node, keeps bool) {
	const patience = 10 * time.Second
	if _, hasPort := own.Port(); keeps || !hasPort {
		w.hidesSince = time.Time{}
		standing.Replace()
		return
	}
	w.hidesSince = cmp.Or(w.hidesSince, time.Now())
	if time.Since(w.hidesSince) > patience {
		standing.Replace(health.Problem{Subject: "Services", Message: "policies see this host in place of the clients that come by it, " +
			"as answers are not led back here: that takes the controller and the northd of this release"})
	}
}

// ownNetworks returns those that no Subnet may overlap, and in which the host may hold an egress address.
func ownNetworks() string {
	var networks []netip.Prefix
	for _, n := range host.Networks() {
		if n.Name != portName && n.Name != hybridLink {
			networks = append(networks, n.Address)
		}
	}
	return objects.JoinNetworks(networks)
}

func providerFaults(report map[string]string) (faults []health.Problem) {
	for network, cause := range report {
		if cause != "" && cause != provider.ErrStarting.Error() {
			faults = append(faults, health.Problem{Subject: objects.KindProviderNetwork.Named(network).String(), Message: cause})
		}
	}
	return faults
}

// probe takes entries like name=address, and returns the names of those that cannot lead out.
func (w *watcher) probe(ctx context.Context, entries []string, until time.Time) (silent []string) {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	var probes sync.WaitGroup
	var own netip.Addr
	answered := make([]bool, len(entries))
	for i, entry := range entries {
		name, text, _ := strings.Cut(entry, "=")
		node, needsAgent := strings.CutSuffix(name, objects.AgentSuffix)
		switch ip, _ := netip.ParseAddr(text); {
		case node != w.Node:
			probes.Go(func() { answered[i] = answers(ctx, ip, needsAgent) })
		case needsAgent:
			own, answered[i] = ip, true
		case !host.HasUplink():
			silent = append(silent, name)
			fallthrough
		default:
			answered[i] = true
		}
	}
	w.answerAt(own)
	probes.Wait()
	missed := map[string]int{}
	for i, entry := range entries {
		if name, _, _ := strings.Cut(entry, "="); !answered[i] {
			missed[name] = w.missed[name] + 1
			if missed[name] >= probesMissed {
				silent = append(silent, name)
			}
		}
	}
	w.missed = missed
	slices.Sort(silent)
	return silent
}

// deadAgents returns nothing if no other Node still answers, as then it is this host that may be cut off.
func (w *watcher) deadAgents(entries, silent []string) (nodes []string) {
	hearsAnother := false
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry, "=")
		node, needsAgent := strings.CutSuffix(name, objects.AgentSuffix)
		hearsAnother = hearsAnother || node != w.Node && w.missed[name] < probesMissed-1
		if needsAgent && slices.Contains(silent, name) {
			nodes = append(nodes, node)
		}
	}
	if !hearsAnother {
		return nil
	}
	return nodes
}

// answers is true too if the host cannot ask, as then it accuses nobody.
func answers(ctx context.Context, ip netip.Addr, needsAgent bool) bool {
	if !needsAgent {
		ok, err := host.Ping(ctx, ip)
		return ok || err != nil
	}
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, echoPort)))
	if err != nil {
		return true
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	_, err = conn.Write([]byte{'?'})
	if err = errors.Join(err, conn.SetDeadline(deadline)); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return err == nil
}

// answerAt moves the echo to an address, or ends it. If that fails the host is found silent, and tries again.
func (w *watcher) answerAt(ip netip.Addr) {
	if w.echo != nil && w.echo.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap() != ip {
		w.echo.Close()
		w.echoer.Wait()
		w.echo = nil
	}
	if w.echo != nil || !ip.IsValid() {
		return
	}
	w.echo, _ = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, echoPort)))
	if w.echo != nil {
		w.echoer.Go(func() {
			for question := make([]byte, 1); ; {
				if _, from, err := w.echo.ReadFromUDPAddrPort(question); err != nil {
					return
				} else if question[0] == '?' {
					_, _ = w.echo.WriteToUDPAddrPort([]byte{'!'}, from)
				}
			}
		})
	}
}
