package pods

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// besideSite is a Node with kube-proxy, and with the plugin bridge in a configuration that sorts after kiln's.
type besideSite struct {
	*testing.T
	l *lab.Lab
	k *lab.Kubernetes
	h *lab.Host
	// kubeconfig has the rights of all roles.
	kubeconfig string
}

func (s *besideSite) restart(settings ...string) {
	if s.h.Agent != nil {
		s.h.Agent.Stop()
	}
	s.h.StartKiln(append(settings, "--role=all", "--kubeconfig", s.kubeconfig, "--ovs-run-dir", s.h.Dir, "--encap-ip", s.h.TunnelIP,
		"--cni-bin-dir", s.h.Path("cni-bin"), "--cni-conf-dir", s.h.Path("cni-conf"))...)
	s.h.AwaitReady()
}

func (s *besideSite) awaitConflists(parts ...string) {
	s.Helper()
	fixture.AwaitText(s.l, func() (all string) {
		paths, _ := filepath.Glob(s.h.Path("cni-conf/*"))
		for _, path := range paths {
			content, _ := os.ReadFile(path)
			all += filepath.Base(path) + " " + string(content)
		}
		return all
	}, parts...)
}

func (s *besideSite) start(annotations string, names ...string) {
	for _, name := range names {
		s.k.Apply(fixture.Pod(name, "one", annotations))
	}
	for _, name := range names {
		s.k.Await("get pod "+name, "1/1")
	}
}

// plugBlue does Multus's part, in a namespace that stands for the Pod's.
func (s *besideSite) plugBlue(name string) *lab.Workload {
	w := s.l.Workload(name)
	s.l.Check(s.h.AttachFurther(w, "default", "blue.default.ovn"))
	return w
}

// expect takes a part with ! before it for one that must be absent.
func (s *besideSite) expect(text string, parts ...string) {
	s.Helper()
	fixture.AwaitText(s.l, func() string { return text }, parts...)
}

func fetchFrom(pod string) string {
	return "exec " + pod + " -- /busybox sh -c '/busybox timeout 1 /busybox wget -qO- %s || echo blocked'"
}

func TestBesideAnotherPlugin(t *testing.T) {
	lab.NeedKubernetes(t)
	l := lab.New(t)
	k := l.Kubernetes()
	k.Apply(l.Run(lab.Binary(), "manifests"))
	s := &besideSite{T: t, l: l, k: k, h: k.Node("one"), kubeconfig: k.Kubeconfig("kiln", "/O=kiln-controller/O=kiln-node/CN=one")}
	l.Run("cp", "/usr/lib/cni/bridge", "/usr/lib/cni/host-local", "/usr/lib/cni/tuning", s.h.Path("cni-bin"))
	s.h.Write("cni-conf/10-bridge.conflist", `{"cniVersion": "1.0.0", "name": "other", "plugins": [{"type": "bridge",
		"isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.16.0.0/24"}}]}`)
	// kube-proxy translates only what the host has some route for.
	s.h.IP("route add default via " + k.Address)
	k.Await("get node one", " Ready")
	k.Kubectl(`patch node one --subresource=status -p '{"status": {"conditions": [{"type": "NetworkUnavailable", "status": "True"}]}}'`)
	s.restart("--left-to-others=default-network")
	k.StartProxy(s.h)
	k.Apply(fixture.Object("Subnet", "blue", "cidrBlock: 10.7.0.0/24, provider: blue.default.ovn") +
		fixture.Object("Service", "web", "clusterIP: 10.96.0.80, selector: {app: web}, ports: [{port: 80, targetPort: http}]") +
		fixture.Object("NetworkPolicy", "web",
			"podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}]}]"))
	s.checkOnlyFurtherInterfaces()
	s.checkServicesOfKubeProxy()
	s.checkPoliciesOfAnother()
}

func (s *besideSite) checkOnlyFurtherInterfaces() {
	k := s.k
	s.start("k8s.v1.cni.cncf.io/networks: blue", "web", "friend", "stranger")
	web, friend, stranger := s.plugBlue("web"), s.plugBlue("friend"), s.plugBlue("stranger")
	friend.Reaches(web)
	stranger.CannotPing(web.IPs()[0].String())
	stranger.Reaches(friend)
	s.l.Await(func() error {
		_, err := s.l.Try("", []string{"http_proxy="}, "nsenter", "--net="+s.h.Namespace.Path(), "timeout", "2", "busybox", "wget", "-qO-",
			"10.96.0.80")
		return err
	})
	s.awaitConflists("!kiln")
	s.expect(k.Kubectl("get pod web -o yaml"), "blue.default.ovn.kubernetes.io/allocated", "! ovn.kubernetes.io/", "10.16.0.")
	s.expect(s.h.IP("route show table all"), "10.7.0.0/24 via", "!10.16.0.0/16", "!10.96.")
	s.expect(k.Kubectl("get subnets"), "!ovn-default")
	s.expect(k.Kubectl("get node one -o yaml"), "!KilnIsUp")
	s.expect(k.Kubectl("get events"), "!LeftToAnother")
	s.expect(s.h.Kiln("get networkpolicies")+s.h.Kiln("get services"), "LeftToAnother", "!Ready")
	s.h.Kiln("status --check")
	_, err := s.h.CNI(lab.Call{
		Command: "ADD", Container: "first", Netns: s.l.Workload("first").Path(), Args: "K8S_POD_NAMESPACE=default;K8S_POD_NAME=web",
	})
	s.expect(fmt.Sprint(err), "leaves the default network to another plugin")
}

func (s *besideSite) checkServicesOfKubeProxy() {
	k := s.k
	s.restart("--left-to-others=services", "--pod-cidr=10.17.0.0/16", "--cni-conf-file=05-kiln.conflist", "--cni-chain=tuning")
	s.awaitConflists("05-kiln.conflist", `{"type": "tuning"}`)
	k.Await("get node one -o yaml", "KilnIsUp")
	s.h.AwaitOutput("get networkpolicies", `does not enforce it for the Pod "default/web"`)
	k.Kubectl("delete pods --all")
	s.start("", "web", "friend", "stranger")
	s.h.AwaitOutput("get networkpolicies", "Ready")
	k.Await(fmt.Sprintf(fetchFrom("friend"), "10.96.0.80"), "served by web")
	k.Await(fmt.Sprintf(fetchFrom("stranger"), "10.96.0.80"), "blocked")
	s.expect(s.h.Kiln("trace default/friend 10.96.0.80 tcp 80"), "not traced: Services are left", "!by Service")
}

func (s *besideSite) checkPoliciesOfAnother() {
	k := s.k
	s.restart("--left-to-others=policies", "--pod-cidr=10.17.0.0/16", "--cni-conf-file=none")
	s.awaitConflists("!kiln", "bridge")
	k.Await(fmt.Sprintf(fetchFrom("stranger"), "10.96.0.80"), "served by web")
	s.expect(k.Kubectl("get networkpolicy web -o yaml"), "LeftToAnother")
	s.expect(s.h.Kiln("trace default/stranger 10.96.0.80 tcp 80"), "not traced: policies", "Service default/web")
	s.h.AwaitOutput("get services", "Ready")

	s.Log("a Pod cannot disown the network that it has chosen")
	k.Apply(fixture.Pod("chooser", "nowhere", "v1.multus-cni.io/default-network: default/blue"))
	_, err := k.TryKubectl("", "annotate pod chooser v1.multus-cni.io/default-network-")
	s.expect(fmt.Sprint(err), "stays for as long as the Pod does")
	k.Kubectl("annotate pod chooser note=mine")
}
