package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kiln/config"
	"kiln/e2e/lab"
)

func step(format string, args ...any) { fmt.Printf("\n== "+format+"\n", args...) }

func say(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Println(strings.TrimRight("   "+line, " "))
	}
}

func show(h *lab.Host, command string) { say("%s$ kiln %s\n%s", h.Name, command, h.Kiln(command)) }

func attach(h *lab.Host, name, subnet string) *lab.Workload {
	w := h.Attach(name, subnet)
	say("%s is on %s, in %s, with %v", name, h.Name, subnet, w.IPs())
	return w
}

func ping(from, to *lab.Workload, how string) {
	for _, ip := range to.IPs() {
		from.Pings(ip.String())
		say("%s pings %s at %v: ok (%s)", from.Name, to.Name, ip, how)
	}
}

// build returns three hosts, and a workload on each.
func build(l *lab.Lab) ([]*lab.Host, []*lab.Workload) {
	step("1. Starting three hosts, each with Open vSwitch and one kiln with all four roles")
	hosts := l.Cluster("", "host1", "host2", "host3")
	show(hosts[0], "status")

	step("2. Loading a manifest with a Vpc and two dual-stack Subnets")
	for _, h := range hosts {
		h.Write(lab.ManifestFile, config.ExampleManifest)
	}
	hosts[0].AwaitOutput("get vpc shop", "blue,green")
	hosts[0].AwaitOutput("get subnet green", "Ready")
	show(hosts[0], "get subnets")

	step("3. Attaching a workload on each host through the CNI plugin, and pinging over Geneve")
	web := attach(hosts[0], "web", "blue")
	api := attach(hosts[1], "api", "blue")
	db := attach(hosts[2], "db", "green")
	ping(web, api, "within a Subnet")
	ping(web, db, "between Subnets")
	ping(db, api, "between Subnets")
	return hosts, []*lab.Workload{web, api, db}
}

func demo(l *lab.Lab) {
	hosts, workloads := build(l)
	leader, survivors := lab.Leader(hosts...)
	from := workloads[slices.Index(hosts, leader)]
	to := workloads[slices.Index(hosts, survivors[0])]

	step("4. Killing the Raft leader, on %s, with SIGKILL while its workload %s pings %s", leader.Name, from.Name, to.Name)
	finish := from.KeepPinging(to.IPs()[0])
	leader.Agent.Kill()
	successor, _ := lab.Leader(survivors...)
	say("%s leads now", successor.Name)
	cache := attach(survivors[1], "cache", "green")
	ping(to, cache, "with one member down")

	say("starting kiln on %s again", leader.Name)
	leader.StartKiln()
	leader.AwaitReady()
	ping(from, cache, "from the host that rejoined")
	say("%s sent %d pings through all of that, and none was lost", from.Name, finish())
	show(leader, "status")
	show(leader, "get pods")
	showServices(l, hosts)
	showDropAndPlan(hosts[2])
	say("\nRemoving all that the demo made.")
}

func showServices(l *lab.Lab, hosts []*lab.Host) {
	step("5. A Service, a policy and the way out, in the default Vpc")
	for _, h := range hosts {
		h.Write("manifests/store.yaml", config.ExampleService)
	}
	hosts[0].AwaitOutput("get networkpolicy", "Ready")
	front := hosts[0].Pod("default/front", "front", "")
	stranger := hosts[0].Pod("default/stranger", "", "")
	store := hosts[1].Pod("default/store", "store", "")
	outside := l.Host("outside")
	store.Serve(8080)
	outside.Itself().Serve(80)
	ask := func(from *lab.Workload, service, answer, why string) {
		from.Hears(service, answer)
		say("%s asks %s and hears: %s (%s)", from.Name, service, answer, why)
	}
	ask(front, "tcp 10.96.0.80:80", "store sees "+front.IPs()[0].String(), "through the Service")
	ask(stranger, "tcp 10.96.0.80:80", "silence", "the policy allows only front")
	ask(stranger, "tcp "+outside.Address+":80", "outside sees "+hosts[0].Address, "the address of its host")

	stolen, target := front.IPs()[0].String(), store.IPs()[0].String()
	stranger.IP("addr add " + stolen + "/32 dev eth0")
	if !front.Delivers(stolen, store, target) || stranger.Delivers(stolen, store, target) {
		l.Check(fmt.Errorf("of front and stranger, only front should get through from %s", stolen))
	}
	say("stranger takes %s, the address of front, and sends to store: dropped (port security)", stolen)
}

// openingPolicy would let the stranger in.
const openingPolicy = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: store-for-all}
spec:
  podSelector: {matchLabels: {app: store}}
  ingress:
    - from: [{podSelector: {}}]
      ports: [{port: 8080}]
`

func showDropAndPlan(h *lab.Host) {
	step("6. Why was that dropped, and what would a change do?")
	h.AwaitOutput("observe --dropped --from default/stranger", "NetworkPolicy")
	h.AwaitOutput("observe --dropped --from default/stranger", "port security")
	show(h, "observe --dropped --from default/stranger")
	file := h.Write("open.yaml", openingPolicy)
	say("\n%s$ cat open.yaml\n%s", h.Name, openingPolicy)
	say("%s$ kiln plan -f open.yaml\n%s", h.Name, h.Kiln("plan -f "+file))
}

func leaveRunning(l *lab.Lab) {
	// The hosts inherit it, so that the page shows allowed connections too.
	l.Check(os.Setenv("KILN_OBSERVE", "all"))
	hosts, workloads := build(l)
	startTraffic(l, hosts, workloads[0], workloads[1], workloads[2])
	h := hosts[0]
	step("The lab is running. As root, try:")
	say("%s status --run-dir %s", lab.Binary(), h.Dir)
	say("%s get pods --run-dir %s", lab.Binary(), h.Dir)
	say("%s observe --dropped --run-dir %s", lab.Binary(), h.Dir)
	say("ip netns exec %s ping -c 3 %v", workloads[0].Namespace.Name, workloads[2].IPs()[0])
	say("ip netns exec %s ip address", h.Namespace.Name)
	say("%s --no-leader-only --db unix:%s show", lab.StockProgram("ovn-nbctl"), h.Path("ovnnb_db.sock"))
	say("%s --db unix:%s show", lab.StockProgram("ovs-vsctl"), h.Path("db.sock"))
	say("\nFor the page with the map, run this, and open the link that it prints:\nsudo %s ui --run-dir %s", lab.Binary(), h.Dir)
	say("\nEach host has its kiln.yaml, manifests and logs in %s.\nTo remove the lab: sudo make lab-down", filepath.Join(l.Dir, "host*"))
}
