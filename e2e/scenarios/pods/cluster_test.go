package pods

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"kiln/config"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestThreeHostsGiveNoAddressTwiceWhileLeadersDie(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := l.Cluster(config.ExampleManifest, "a", "b", "c")
	// On one host, since the userspace datapath may drop a tunnelled packet
	// whenever a link appears on the sender's host, whoever adds it.
	first, second := hosts[0].Attach("first", "blue"), hosts[0].Attach("second", "green")
	first.Reaches(second)
	finish, all := first.KeepPinging(second.IPs()[0]), []*lab.Workload{first, second}
	for round := range 3 {
		leader, survivors := lab.Leader(hosts...)
		var attaching sync.WaitGroup
		for i := range 6 {
			w := l.Workload(fmt.Sprintf("w%d-%d", round, i))
			all = append(all, w)
			attaching.Go(func() {
				if _, err := survivors[i%2].TryAttach(w, "blue"); err != nil {
					t.Error(err)
				}
			})
		}
		survivors[0].AwaitOutput("get pods", fmt.Sprintf("w%d-", round))
		leader.Agent.Kill()
		attaching.Wait()
		leader.StartKiln()
		leader.AwaitReady()
	}
	finish()

	t.Log("all hosts lose power")
	for _, h := range hosts {
		h.Agent.Kill()
	}
	for _, h := range hosts {
		h.StartKiln()
	}
	hosts[2].AwaitReady()
	holders := map[netip.Addr]string{}
	for _, w := range append(all, hosts[2].Attach("last", "blue")) {
		for _, ip := range w.IPs() {
			if holders[ip] != "" {
				t.Errorf("%s and %s both have %v", w.Name, holders[ip], ip)
			}
			holders[ip] = w.Name
			second.Pings(ip.String())
		}
	}

	t.Log("DEL needs no quorum, and is finished later")
	hosts[1].Agent.Kill()
	hosts[2].Agent.Kill()
	hosts[0].Detach(first)
	hosts[1].StartKiln()
	l.Await(func() error {
		if pods := hosts[0].Kiln("get pods"); strings.Contains(pods, "first") {
			return fmt.Errorf("the Pod is still there:\n%s", pods)
		}
		return nil
	})
}

func TestAWorkerNeedsOnlyTheSouthbound(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	central, worker := l.Host("central").WithOVS(), l.Host("worker").WithOVS()
	central.StartKiln("--role=all", "--insecure", "--sb-listen=ptcp:6642", "--encap-ip", central.TunnelIP)
	worker.StartKiln("--role=node", "--sb=tcp:"+central.Address+":6642", "--encap-ip", worker.TunnelIP, "--node-labels=rack=7")
	worker.AwaitReady()
	worker.Attach("a", "").Reaches(central.Attach("b", ""))
	worker.AwaitOutput("get node worker -o yaml", "ovn.kubernetes.io/ip_address: 100.64.0.")
	fixture.ExpectText(t, central.Kiln("get node worker -o json"), `"rack": "7"`)
}

func TestManifestsAreFollowedAndABrokenOneChangesNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Cluster(config.ExampleManifest, "solo")[0]
	blue, green, outside := h.Attach("blue", "blue"), h.Attach("green", "green"), h.Attach("outside", "")
	fixture.ExpectText(t, fmt.Sprint(green.Addresses), "10.2.0.10/24")
	blue.Reaches(green)
	blue.CannotReach(outside)

	h.Write(lab.ManifestFile, strings.Replace(config.ExampleManifest, "10.1.0.0/24", "10.1.0.0/42", 1))
	h.AwaitOutput("status", `network.yaml:13: Subnet "blue": spec.cidrBlock`)
	h.Agent.Stop()
	h.StartKiln()
	h.Attach("late", "blue").Reaches(green)

	h.Write(lab.ManifestFile, config.ExampleManifest+"  u2oFeatures: {later: true}\n")
	h.AwaitOutput("get subnet green", "without effect: spec.u2oFeatures.later")
}

func TestTheDemoLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	l, dir := lab.New(t), t.TempDir()
	l.Check(lab.Build("kiln/e2e/demo", dir+"/demo"))
	for interruptAt, want := range map[string]string{"== 3": "interrupted", "never": "none was lost"} {
		cmd := exec.CommandContext(t.Context(), dir+"/demo", "demo")
		out := &interrupter{cmd: cmd, at: interruptAt}
		scratch, err := os.MkdirTemp("", "d")
		l.Check(err)
		out.scratch, cmd.Env, cmd.Stdout, cmd.Stderr = scratch, append(os.Environ(), "TMPDIR="+scratch), out, out
		if err := cmd.Run(); (err == nil) != (interruptAt == "never") {
			t.Errorf("the demo ended with %v", err)
		}
		fixture.ExpectText(t, out.String(), want)
		if namespaces, _ := filepath.Glob("/run/netns/" + out.lab + "-*"); len(namespaces) > 0 || out.lab == "" ||
			os.Remove(scratch) != nil {
			t.Errorf("%q left files, or the namespaces %v", out.lab, namespaces)
		}
	}
}

// An interrupter presses Ctrl-C when the demo prints some text.
type interrupter struct {
	strings.Builder
	cmd              *exec.Cmd
	at, scratch, lab string
}

func (i *interrupter) Write(p []byte) (int, error) {
	if entries, _ := os.ReadDir(i.scratch); len(entries) > 0 {
		i.lab = entries[0].Name()
	}
	if strings.Contains(string(p), i.at) {
		_ = i.cmd.Process.Signal(os.Interrupt)
	}
	return i.Builder.Write(p)
}
