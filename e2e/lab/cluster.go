package lab

import (
	"cmp"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"net/netip"
	"os"
	"strings"

	current "github.com/containernetworking/cni/pkg/types/100"

	"kiln/datapath/ether"
)

// ManifestFile is where each host of a Cluster has its objects.
const ManifestFile = "manifests/network.yaml"

// Cluster makes hosts that each run one kiln with all roles, from a
// configuration file, in one Raft cluster.
func (l *Lab) Cluster(manifest string, names ...string) []*Host {
	l.t.Helper()
	return l.ClusterWith(nil, manifest, names...)
}

// ClusterWith adds lines to the configuration files of some hosts.
func (l *Lab) ClusterWith(settings map[string]string, manifest string, names ...string) (hosts []*Host) {
	l.t.Helper()
	var peers []string
	for _, name := range names {
		h := l.Host(name).WithOVS()
		hosts = append(hosts, h)
		peers = append(peers, fmt.Sprintf("%s=%s:6643", name, h.Address))
	}
	if l.HasZones {
		l.startZones(settings, manifest, hosts)
		return hosts
	}
	for _, h := range hosts {
		h.Write(ManifestFile, manifest)
		h.StartKiln("--config", h.Write("kiln.yaml", fmt.Sprintf(`role: all
name: %s
data-dir: %[2]s/data
run-dir: %[2]s
ovs-run-dir: %[2]s
manifests: %[2]s/manifests
encap-ip: %s
raft-addr: %s:6643
raft-peers: %s
insecure: true
`, h.Name, h.Dir, h.TunnelIP, h.Address, strings.Join(peers, ","))+settings[h.Name]))
	}
	for _, h := range hosts {
		h.AwaitReady()
	}
	return hosts
}

func (l *Lab) startZones(settings map[string]string, manifest string, hosts []*Host) {
	// It is not among the lab's hosts, so that those have the same addresses in both modes.
	const storeNumber = 99
	l.Store = l.hostAt("store", storeNumber)
	l.Store.Write(ManifestFile, manifest)
	l.Store.StartKiln("--role=db", "--insecure", "--sb-listen=ptcp:6642")
	l.Check(os.Mkdir(l.Store.Path("manager"), 0o755))
	l.StartManager()
	for _, h := range hosts {
		h.StartKiln("--config", h.Write("kiln.yaml", fmt.Sprintf("zone: true\nobjects: tcp:%s:6642\novs-run-dir: %s\nencap-ip: %s\n%s",
			l.Store.Address, h.Dir, h.TunnelIP, settings[h.Name])))
	}
	for _, h := range hosts {
		h.AwaitReady()
	}
}

// StartManager runs the manager of the zones.
func (l *Lab) StartManager() {
	l.Manager = l.Store.startKiln("manager", l.Store.Path("manager"), "--role=manager", "--objects=unix:"+l.Store.Path("ovnsb_db.sock"),
		"--manifests", l.Store.Path("manifests"))
}

// Publish replaces the manifest of the host's Cluster, as far as that comes from this host.
// With none it leaves a comment, as an empty file deletes nothing.
func (h *Host) Publish(manifest string) {
	cmp.Or(h.lab.Store, h).Write(ManifestFile, cmp.Or(manifest, "# nothing\n"))
}

// Leader waits until one of the hosts leads, and returns it and the others.
func Leader(hosts ...*Host) (leader *Host, others []*Host) {
	hosts[0].lab.t.Helper()
	hosts[0].lab.Await(func() error {
		leader, others = nil, nil
		for _, h := range hosts {
			if status, err := h.Status(); err == nil && status.Raft.State == "leader" && leader == nil {
				leader = h
			} else {
				others = append(others, h)
			}
		}
		if leader == nil {
			return errors.New("no host leads")
		}
		return nil
	})
	return leader, others
}

// Call is one call of the CNI plugin.
type Call struct {
	Command, Container, Netns, Args string
	// Version is 1.0.0, and Interface eth0, unless they are given.
	Version, Interface string
	// Config is further members of the network configuration, each with a comma after it.
	Config string
}

// CNI runs kiln as the plugin, as a container runtime would.
func (h *Host) CNI(call Call) (string, error) {
	h.awaitSocket()
	config := fmt.Sprintf(`{%s"cniVersion": %q, "name": "kiln", "type": "kiln", "socket": %q}`, call.Config, cmp.Or(call.Version, "1.0.0"),
		h.Path("kiln.sock"))
	return h.lab.Try(config, []string{
		"CNI_COMMAND=" + call.Command, "CNI_CONTAINERID=" + call.Container, "CNI_NETNS=" + call.Netns, "CNI_ARGS=" + call.Args,
		"CNI_IFNAME=" + cmp.Or(call.Interface, "eth0"), "CNI_PATH=" + h.Dir,
	}, "nsenter", "--net="+h.Namespace.Path(), cmp.Or(h.Program, Binary()))
}

// TryAttach connects a workload to a Subnet, or the default one, through the CNI plugin.
func (h *Host) TryAttach(w *Workload, subnet string) (string, error) {
	return h.add(w, Call{Config: fmt.Sprintf(`"subnet": %q,`, subnet)})
}

// Pod attaches a workload, given as namespace/name, with the label app and with annotations as JSON members.
func (h *Host) Pod(name, app, annotations string) *Workload {
	h.lab.t.Helper()
	return h.pod(name, app, annotations, "")
}

// PodWithPorts is Pod with the runtime's portMappings, in JSON, if any.
func (h *Host) PodWithPorts(name, app, mappings string) *Workload {
	h.lab.t.Helper()
	return h.pod(name, app, "", fmt.Sprintf(`"runtimeConfig": {"portMappings": %s},`, cmp.Or(mappings, "[]")))
}

func (h *Host) pod(name, app, annotations, config string) *Workload {
	h.lab.t.Helper()
	namespace, name, _ := strings.Cut(name, "/")
	w := h.lab.Workload(name)
	_, err := h.add(w, Call{
		Args:   "K8S_POD_NAMESPACE=" + namespace + ";K8S_POD_NAME=" + name,
		Config: config + fmt.Sprintf(`"args": {"cni": {"labels": [{"key": "app", "value": %q}], "annotations": {%s}}},`, app, annotations),
	})
	h.lab.Check(err)
	return w
}

func (h *Host) add(w *Workload, call Call) (string, error) {
	call.Command, call.Container, call.Netns = "ADD", w.Name, w.Path()
	out, err := h.CNI(call)
	var result current.Result
	if err != nil {
		return out, err
	}
	if err := json.Unmarshal([]byte(out), &result); err != nil {
		return out, err
	}
	for _, ip := range result.IPs {
		w.Addresses = append(w.Addresses, netip.MustParsePrefix(ip.Address.String()))
	}
	w.MAC, err = ether.ParseMAC(result.Interfaces[*result.IPs[0].Interface].Mac)
	return out, err
}

// Attach makes a workload and attaches it.
func (h *Host) Attach(name, subnet string) *Workload {
	h.lab.t.Helper()
	w := h.lab.Workload(name)
	_, err := h.TryAttach(w, subnet)
	h.lab.Check(err)
	return w
}

// Detach removes a workload's attachment through the CNI plugin.
func (h *Host) Detach(w *Workload) {
	h.lab.t.Helper()
	_, err := h.CNI(Call{Command: "DEL", Container: w.Name})
	h.lab.Check(err)
}
