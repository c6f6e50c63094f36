package operations

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/ovsdb/trust"
)

var blanks = regexp.MustCompile(` +`)

// awaitCluster waits for texts in `kiln status --cluster`, in which columns are one blank apart.
func awaitCluster(t *testing.T, l *lab.Lab, h *lab.Host, texts ...string) {
	t.Helper()
	var out string
	// One output must have them all, as each silent host costs the command its whole patience.
	l.Await(func() error {
		var verdict error
		out, verdict = h.TryKiln("status --cluster --check")
		got := blanks.ReplaceAllString(fmt.Sprint(out, "\nverdict: ", verdict), " ")
		for _, text := range texts {
			wanted, isUnwanted := strings.CutPrefix(text, "!")
			if strings.Contains(got, wanted) == isUnwanted {
				return fmt.Errorf("wanted %q in:\n%s", text, got)
			}
		}
		return nil
	})
	t.Log("\n" + out)
}

func TestClusterStatusNamesEveryHost(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	pki := l.Dir + "/pki"
	l.Run(lab.Binary(), "pki", "init", "--dir", pki)
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "--central", "a", "b", "c")
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "w1", "w2", "absent")
	start := func(h *lab.Host, flags ...string) {
		h.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, h.Name), flags...)...)
	}
	a, b, c := l.Host("a").WithOVS(), l.Host("b"), l.Host("c")
	start(a, "--role=all", "--encap-ip", a.TunnelIP, "--sb-listen=pssl:6642", "--raft-addr", a.RaftAddr(), "--raft-peers=a="+a.RaftAddr())
	a.AwaitReady()
	a.Kiln("pki adopt --dir " + pki)
	absent := l.Host("absent").WithOVS()
	start(absent, "--role=node", "--encap-ip", absent.TunnelIP, "--sb=ssl:"+a.Address+":6642", "--chassis-selector=chassis=true")
	w1, w2 := l.Host("w1").WithOVS(), l.Host("w2").WithOVS()
	for _, w := range []*lab.Host{w1, w2} {
		start(w, "--role=node", "--encap-ip", w.TunnelIP, "--sb=ssl:"+a.Address+":6642")
	}
	join := func(h *lab.Host) {
		start(h, "--role=db", "--raft-addr", h.RaftAddr())
		h.AwaitOutput("status", "ROLE")
		h.Kiln("cluster join " + a.RaftAddr())
	}
	expectText(t, a.Kiln("status"), "!not yet safe", "The certificate is valid until 20")
	join(b)
	a.AwaitOutput("status --check", "two central hosts are not yet safe")
	a.Stock("ovn-sbctl chassis-add theirs geneve 192.0.2.77")
	awaitCluster(t, l, a, "6 hosts: 4 ready", "a ready db*,northd*,controller*,node v", "b ready db v", "w2 ready node v", " until 20",
		"theirs not kiln", "absent no chassis", "a, b: the cluster: two central hosts", "verdict: <nil>")
	join(c)
	awaitCluster(t, l, b, "7 hosts: 5 ready", "c ready db v", "!not yet safe", "verdict: <nil>")
	expectText(t, a.Kiln("status --cluster -o yaml"), "name: w1", "certificateEnd: ")
	expectText(t, a.Kiln("status --cluster --json"), `"name": "w2"`, `!"reported"`)

	t.Log("a worker may ask nobody, and shows what the others have reported")
	awaitCluster(t, l, w1, "7 hosts: 3 ready", "a ready db,northd,controller,node v", "w2 ready node v", "b not asked db - until 20",
		"theirs not kiln", "only a central host may ask them", "verdict: <nil>")
	expectText(t, w1.Kiln("status --cluster --json"), `"reported": true`)

	t.Log("hosts that are silent or have a fault")
	w1.Stock("ovs-vsctl set open . external_ids:ovn-encap-csum=perhaps")
	w2.Agent.Kill()
	c.Agent.Kill()
	awaitCluster(t, l, a, "7 hosts", "c silent db", "w2 silent node", "w1 ready", "hosts that are silent: c, w2", "hosts with faults: w1",
		`"perhaps" is without effect`)
	awaitCluster(t, l, w1, "a ready", "w2 silent node v", "hosts that are silent: w2")

	t.Log("without a quorum")
	b.Agent.Kill()
	a.AwaitOutput("status", "a is not ready")
	awaitCluster(t, l, a, "a not ready", "b not asked db", "c not asked db", "the other hosts cannot be asked", "!verdict: <nil>")
}

func TestClusterStatusInZones(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.HasZones = true
	hosts := l.Cluster("", "a", "b")
	for _, h := range []*lab.Host{l.Store, hosts[0]} {
		awaitCluster(t, l, h, "4 hosts: 4 ready", "store ready db* v", "store ready manager* v", "a ready zone v", "b ready zone v",
			"verdict: <nil>")
	}
	expectText(t, hosts[0].Kiln("status"), "!backup")
	hosts[1].Agent.Kill()
	l.Manager.Kill()
	awaitCluster(t, l, l.Store, "a ready zone", "b silent zone", "no active manager answers", "hosts that are silent: b")
}

func TestAZoneReadsReportsAndARemovedOneExportsItsFault(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	pki := l.Dir + "/pki"
	l.Run(lab.Binary(), "pki", "init", "--dir", pki)
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "--central", "a")
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "z1", "z2")
	a := l.Host("a")
	a.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, "a"), "--role=db,manager", "--sb-listen=pssl:6642:"+a.Address)...)
	z1, z2 := l.Host("z1").WithOVS(), l.Host("z2").WithOVS()
	for _, z := range []*lab.Host{z1, z2} {
		z.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, z.Name),
			"--zone", "--objects=ssl:"+a.Address+":6642", "--encap-ip", z.TunnelIP)...)
	}
	a.AwaitReady()
	a.Kiln("pki adopt --dir " + pki)
	awaitCluster(t, l, a, "3 hosts: 3 ready", "a ready db*,manager* v", "z2 ready zone v", "!Not checked", "verdict: <nil>")
	awaitCluster(t, l, z1, "3 hosts", "a not asked db - until", "z2 ready zone v", "only a central host may ask them", "verdict: <nil>")

	fixture.AwaitMetric(l, z2, "kiln_process_faults 0")
	a.Kiln("remove z2")
	fixture.AwaitMetric(l, z2, "kiln_process_faults 1")
	fixture.AwaitMetric(l, z1, "kiln_process_faults 0")
	awaitCluster(t, l, a, "2 hosts: 2 ready", "!z2")
}
