// Package matrix crosses every way to a Service with every kind of client and of policy. Its
// verdicts come from Kubernetes' rules alone, and it imports nothing of kiln.
//
// There are two hosts, a and b, and a machine outside. All three are on 198.51.100.0/24 and 2001:db8:1::/64.
package matrix

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
)

// Hosts are the names of the Nodes. The machine outside has the number after theirs.
var Hosts = []string{"a", "b"}

// TargetPort is where the backends listen.
const TargetPort = 8080

// A Pod has its name as the label app, unless that is given.
type Pod struct {
	Namespace, Name, App, Host string
	HostPort                   uint16
}

// Path returns namespace/name.
func (p Pod) Path() string { return p.Namespace + "/" + p.Name }

// A Client is a Pod, a host, or with neither the machine outside.
type Client struct {
	Pod  Pod
	Host string
}

// IsOutside reports whether it is that machine.
func (c Client) IsOutside() bool { return c == Client{} }

// Dialled is a kind of address.
type Dialled string

// The kinds.
const (
	ClusterIP    Dialled = "cluster address"
	ExternalIP   Dialled = "external address"
	BalancerIP   Dialled = "load balancer's address"
	NodePort     Dialled = "node port"
	PodsHostPort Dialled = "hostPort"
)

// Traffic is a Service's traffic policies, as in its spec.
type Traffic string

// The traffic policies.
const (
	Anywhere      Traffic = "externalTrafficPolicy: Cluster"
	LocalExternal Traffic = "externalTrafficPolicy: Local"
	LocalInternal Traffic = "internalTrafficPolicy: Local"
)

// Policy is what guards the backends.
type Policy string

// The policies.
const (
	Open        Policy = "none"
	OnlyFriends Policy = "NetworkPolicy for Pods"
	OnlyOutside Policy = "ipBlock of the outside"
	OnlyNodes   Policy = "ipBlock of the Nodes"
	NotNodes    Policy = "ipBlock except the Nodes"
	AdminDeny   Policy = "admin Deny"
	EgressOnly  Policy = "egress NetworkPolicy"
	Private     Policy = "private Subnet"
)

// Policies are all of them.
var Policies = []Policy{Open, OnlyFriends, OnlyOutside, OnlyNodes, NotNodes, AdminDeny, EgressOnly, Private}

type service struct {
	number  int
	backend Pod
	traffic Traffic
}

// A World is the Pods and the Services. The seed chooses their places, addresses and ports.
type World struct {
	Backends, Clients []Pod
	services          []service
	port              uint16
}

// New makes one.
func New(seed uint64) World {
	random := rand.New(rand.NewPCG(seed, 16))
	w := World{port: uint16(1024 + random.IntN(20000))}
	numbers := random.Perm(200)
	for i, host := range Hosts {
		backend := Pod{Namespace: "web", Name: "web-" + host, App: "web-" + host, Host: host, HostPort: w.port + 1 + uint16(i)}
		w.Backends = append(w.Backends, backend)
		for _, traffic := range []Traffic{Anywhere, LocalExternal, LocalInternal} {
			w.services = append(w.services, service{number: 1 + numbers[len(w.services)], backend: backend, traffic: traffic})
		}
		w.Clients = append(w.Clients, Pod{Namespace: "others", Name: "stranger-" + host, App: "stranger", Host: host})
	}
	// One shares the backends' Subnet, and so has their answers without a router.
	w.Clients = append(w.Clients,
		Pod{Namespace: "others", Name: "friend", App: "friend", Host: Hosts[random.IntN(2)]},
		Pod{Namespace: "web", Name: "neighbor", App: "neighbor", Host: Hosts[random.IntN(2)]})
	return w
}

func address(is6 bool, four, six string, n int) netip.Addr {
	if is6 {
		return netip.MustParseAddr(fmt.Sprint(six, n))
	}
	return netip.MustParseAddr(fmt.Sprint(four, n))
}

// Machine returns the address of a host, or for an empty name that of the machine outside.
func Machine(name string, is6 bool) netip.Addr {
	return address(is6, "198.51.100.", "2001:db8:1::", 1+slices.Index(append(slices.Clone(Hosts), ""), name))
}

func (s service) address(kind Dialled, is6 bool) netip.Addr {
	switch kind {
	case ClusterIP:
		return address(is6, "10.96.0.", "fd00:96::", s.number)
	case ExternalIP:
		return address(is6, "203.0.113.", "2001:db8:e::", s.number)
	}
	return address(is6, "198.18.0.", "2001:db8:b::", s.number)
}

// Routed are the networks that the machine outside, and each host, must have a route for.
var Routed = []string{"10.96.0.0/24", "fd00:96::/64", "203.0.113.0/24", "2001:db8:e::/64", "198.18.0.0/24", "2001:db8:b::/64"}

func (s service) nodePort() uint16 { return uint16(30000 + s.number) }

// Manifests returns the objects, with both IP families, and with one policy.
func (w World) Manifests(policy Policy) (documents []string) {
	add := func(version, kind, metadata, format string, args ...any) {
		documents = append(documents, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, spec: {%s}}", version, kind, metadata,
			fmt.Sprintf(format, args...)))
	}
	add("kubeovn.io/v1", "Subnet", "name: web", "cidrBlock: '10.1.0.0/24,fd01::/64', namespaces: [web], private: %v", policy == Private)
	for _, s := range w.services {
		both := func(kind Dialled) string {
			return fmt.Sprintf("'%v', '%v'", s.address(kind, false), s.address(kind, true))
		}
		balanced := strings.NewReplacer("'", "", " ", "").Replace(both(BalancerIP))
		add("v1", "Service", fmt.Sprintf("name: s%d, namespace: web, annotations: {kiln/addresses: '%s'}", s.number, balanced),
			`type: LoadBalancer, selector: {app: %s}, clusterIPs: [%s], externalIPs: [%s], %s, ports: [
			{name: t, port: %d, targetPort: %d, nodePort: %d}, {name: u, protocol: UDP, port: %[5]d, targetPort: %[6]d, nodePort: %[7]d}]`,
			s.backend.App, both(ClusterIP), both(ExternalIP), s.traffic, w.port, TargetPort, s.nodePort())
	}
	ingress := func(from string) {
		add("networking.k8s.io/v1", "NetworkPolicy", "name: guard, namespace: web", "podSelector: {}, ingress: [{from: [%s]}]", from)
	}
	singles := func(is6 bool, names ...string) (blocks []string) {
		for _, name := range names {
			blocks = append(blocks, fmt.Sprintf("'%v'", netip.PrefixFrom(Machine(name, is6), Machine(name, is6).BitLen())))
		}
		return blocks
	}
	only := func(names ...string) string {
		return "{ipBlock: {cidr: " + strings.Join(append(singles(false, names...), singles(true, names...)...),
			"}}, {ipBlock: {cidr: ") + "}}"
	}
	switch policy {
	case OnlyFriends:
		ingress("{namespaceSelector: {}, podSelector: {matchLabels: {app: friend}}}")
	case OnlyOutside:
		ingress(only(""))
	case OnlyNodes:
		ingress(only(Hosts...))
	case NotNodes:
		ingress(fmt.Sprintf("{ipBlock: {cidr: 0.0.0.0/0, except: [%s]}}, {ipBlock: {cidr: '::/0', except: [%s]}}",
			strings.Join(singles(false, Hosts...), ","), strings.Join(singles(true, Hosts...), ",")))
	case AdminDeny:
		add("policy.networking.k8s.io/v1alpha1", "AdminNetworkPolicy", "name: guard", `priority: 1,
			subject: {namespaces: {matchLabels: {kubernetes.io/metadata.name: web}}},
			ingress: [{action: Deny, from: [{pods: {namespaceSelector: {}, podSelector: {matchLabels: {app: stranger}}}}]}]`)
	case EgressOnly:
		add("networking.k8s.io/v1", "NetworkPolicy", "name: guard, namespace: others", `podSelector: {}, policyTypes: [Egress],
			egress: [{to: [{namespaceSelector: {}, podSelector: {matchLabels: {app: web-a}}}],
			ports: [{port: %d}, {protocol: UDP, port: %[1]d}]}]`, TargetPort)
	}
	return documents
}

// A Cell is one connection.
type Cell struct {
	Client  Client
	Dialled Dialled
	To      netip.AddrPort
	// Via is the Node whose address is dialled, or to which the outside routes it.
	Via     string
	Backend Pod
	Traffic Traffic
}

func (c Cell) String() string {
	client := "the outside"
	if !c.Client.IsOutside() {
		client = strings.TrimPrefix(c.Client.Pod.Name+" on "+c.Client.Host, " on ")
	}
	return fmt.Sprintf("%s dials the %s %v (via %q, %s) of %s", client, c.Dialled, c.To, c.Via, c.Traffic, c.Backend.Name)
}

// Cells returns all of them.
func (w World) Cells() (cells []Cell) {
	clients := []Client{{}, {Host: Hosts[0]}, {Host: Hosts[1]}, {Pod: w.Backends[0], Host: w.Backends[0].Host}}
	for _, pod := range w.Clients {
		clients = append(clients, Client{Pod: pod, Host: pod.Host})
	}
	for _, client := range clients {
		for _, is6 := range []bool{false, true} {
			for _, s := range w.services {
				add := func(kind Dialled, via string, ip netip.Addr, port uint16) {
					cells = append(cells, Cell{
						Client: client, Dialled: kind, To: netip.AddrPortFrom(ip, port), Via: via, Backend: s.backend, Traffic: s.traffic,
					})
				}
				for _, host := range Hosts {
					add(NodePort, host, Machine(host, is6), s.nodePort())
					for _, kind := range []Dialled{ClusterIP, ExternalIP, BalancerIP} {
						if client.IsOutside() || client.Host == host {
							add(kind, host, s.address(kind, is6), w.port)
						}
					}
				}
				if s.traffic == Anywhere {
					add(PodsHostPort, s.backend.Host, Machine(s.backend.Host, is6), s.backend.HostPort)
				}
			}
		}
	}
	return cells
}

// IsServed is the naive model.
func (c Cell) IsServed(policy Policy) bool { return c.hasBackend() && c.isAllowed(policy) }

func (c Cell) hasBackend() bool {
	isPod, isThere := c.Client.Pod != Pod{}, c.Via == c.Backend.Host
	if c.Dialled == ClusterIP {
		return c.Traffic != LocalInternal || isThere
	}
	return c.Traffic != LocalExternal || isThere || isPod || c.Client.Host == c.Via
}

func (c Cell) isAllowed(policy Policy) bool {
	pod := c.Client.Pod
	isHost := pod == Pod{} && c.Client.Host != ""
	if pod == c.Backend || isHost && c.Client.Host == c.Backend.Host {
		return true
	}
	switch policy {
	case OnlyFriends:
		return pod.App == "friend"
	case OnlyOutside:
		return c.Client.IsOutside()
	case OnlyNodes:
		return isHost
	case NotNodes:
		return !isHost
	case AdminDeny:
		return pod.App != "stranger"
	case EgressOnly:
		return pod.Namespace != "others" || c.Backend.App == "web-a"
	case Private:
		return isHost || pod.Namespace == "web"
	}
	return true
}

// HostPorts returns a Pod's as the annotation and the CNI plugin take them, or nothing.
func (p Pod) HostPorts() string {
	if p.HostPort == 0 {
		return ""
	}
	const format = `[{"hostPort": %d, "containerPort": %d}, {"hostPort": %[1]d, "containerPort": %[2]d, "protocol": "udp"}]`
	return fmt.Sprintf(format, p.HostPort, TargetPort)
}
