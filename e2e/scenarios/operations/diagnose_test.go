package operations

import (
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"strings"
	"syscall"
	"testing"

	"kiln/agent/diagnose"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/ovsdb/trust"
)

// diagnoses waits until a host finds faults of just one check, of which one has some text. Without a check it must find none.
func diagnoses(l *lab.Lab, h *lab.Host, check diagnose.Check, text string) {
	l.Await(func() error {
		var report diagnose.Report
		out, failure := h.TryKiln("diagnose -o json")
		if err := json.Unmarshal([]byte(out), &report); err != nil {
			return fmt.Errorf("%w: %w", err, failure)
		}
		isNamed := check == ""
		for _, f := range report.Findings {
			if !f.Warning && (f.Check != check || f.Remedy == "") {
				return fmt.Errorf("expected only faults of the kind %q:\n%s", check, out)
			}
			isNamed = isNamed || !f.Warning && strings.Contains(f.Where+": "+f.Cause, text)
		}
		if !isNamed || (failure == nil) != (check == "") {
			return fmt.Errorf("expected %q, and an exit status to match (%w):\n%s", text, failure, out)
		}
		return nil
	})
}

func TestDiagnoseNamesFaultsOnTheWay(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	diagnoses(s.Lab, s.Host, "", "")
	fixture.ExpectText(t, s.Kiln("diagnose"), "Nothing is wrong", "2 other nodes")

	unblock := s.HV2.BlockUDP(6081)
	diagnoses(s.Lab, s.Host, diagnose.Tunnel, "hv1: UDP port 6081 (geneve) is blocked between it and hv2")
	unblock()

	s.HV2.SetUnderlayMTU(1300)
	diagnoses(s.Lab, s.Host, diagnose.MTU, "hv1: the MTU on the way to hv2 is too small")
	s.HV2.SetUnderlayMTU(1500)

	s.HV2.SetUnderlay(false)
	diagnoses(s.Lab, s.Host, diagnose.Underlay, "hv1: it does not reach the tunnel endpoint of hv2")
	s.HV2.SetUnderlay(true)
	diagnoses(s.Lab, s.Host, "", "")
}

func TestDiagnoseNamesFaultsOfANode(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	s.Provider(s.HV1)
	s.HV1.Plug("ext", "a", "172.16.0.2/24")
	diagnoses(s.Lab, s.Host, "", "")
	s.HV2.Plug("ext", "b", "172.16.0.3/24")
	diagnoses(s.Lab, s.Host, diagnose.BridgeMapping, `hv2: it has no bridge mapping for the network "ext", which these ports need: b`)
	s.NB("lsp-del b")

	s.HV2.VSwitchd.Kill()
	s.HV2.VSwitchd = nil
	diagnoses(s.Lab, s.Host, diagnose.OpenVSwitch, "hv2: ovs-vswitchd is stopped")
	s.HV2.StartVSwitchd()

	s.HV2.Agent.Signal(syscall.SIGSTOP)
	diagnoses(s.Lab, s.Host, diagnose.Lag, "hv2: it lags behind")
	s.HV2.Agent.Signal(syscall.SIGCONT)
	diagnoses(s.Lab, s.Host, "", "")
	s.Eventually(s.SB, "list Chassis_Private", "!kiln-a")
}

func TestDiagnoseNamesFaultsOfTheCentre(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := l.Cluster(fixture.Object("Subnet", "tiny", "cidrBlock: 10.1.0.0/30"), "a", "b", "c")
	a := hosts[0]
	diagnoses(l, a, "", "")
	only := a.Attach("only", "tiny")
	diagnoses(l, a, diagnose.FullSubnet, `Subnet "tiny": it is full`)
	a.Detach(only)
	diagnoses(l, a, "", "")
	hosts[1].Agent.Kill()
	hosts[2].Agent.Kill()
	diagnoses(l, a, diagnose.Quorum, "there is no quorum: it reaches 1 of 3 voters, and not b, c")

	t.Log("the hosts come back in any order")
	a.Agent.Kill()
	hosts[2].StartKiln()
	hosts[2].AwaitOutput("status", "not ready")
	a.StartKiln()
	hosts[1].StartKiln()
	diagnoses(l, hosts[1], "", "")
}

func TestDiagnoseNamesFaultsOfCertificates(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	central, worker, pki := l.Host("central"), l.Host("worker").WithOVS(), l.Dir+"/pki"
	issue := func(args ...string) { l.Run(lab.Binary(), append([]string{"pki", "issue", "--dir", pki}, args...)...) }
	l.Run(lab.Binary(), "pki", "init", "--dir", pki)
	issue("--central", "central")
	issue("--days=0", "worker")
	worker.Stock("ovs-vsctl set open . external_ids:system-id=made-up")
	central.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, "central"), "--role=db,northd", "--sb-listen=pssl:6642")...)
	worker.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, "worker"), "--role=node", "--sb=ssl:"+central.Address+":6642")...)
	central.AwaitReady()
	worker.AwaitOutput("status", "not ready")
	for _, h := range []*lab.Host{worker, central} {
		diagnoses(l, h, diagnose.Certificate, "worker: its certificate expired at")
	}
	issue("worker")
	diagnoses(l, worker, diagnose.Certificate, `its certificate is for the chassis "worker", but Open vSwitch's system-id is "made-up"`)
	worker.Stock("ovs-vsctl set open . external_ids:system-id=worker")
	for _, h := range []*lab.Host{worker, central} {
		diagnoses(l, h, "", "")
	}
}
