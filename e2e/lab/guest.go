package lab

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	json "github.com/go-json-experiment/json/v1"
)

// A Guest is a virtual machine under QEMU, whose interface is the tap device of its name.
type Guest struct {
	*Process
	host *Host
	name string
}

// StartGuest boots the kernel and the initrd of a directory, and plugs the guest into a logical port.
func (h *Host) StartGuest(name, image, mac, interfaceID string, more ...string) *Guest {
	h.lab.t.Helper()
	h.IP("tuntap add "+name+" mode tap", "link set "+name+" arp off")
	h.Sysctl("ipv6/conf/"+name+"/disable_ipv6", "1")
	h.IP("link set " + name + " up")
	h.Stock("ovs-vsctl add-port br-int %s -- set Interface %[1]s external_ids:iface-id=%s", name, interfaceID)
	h.Stock("ovs-vsctl --timeout=60 wait-until Interface %s external_ids:ovn-installed=true", name)
	// The userspace datapath takes only finished packets.
	const plain = "csum=off,host_tso4=off,host_tso6=off,host_ecn=off,host_ufo=off"
	arguments := append([]string{
		"-accel", "tcg", "-m", "128", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "file:" + h.Path(name+"-console.log"),
		"-kernel", image + "/vmlinuz", "-initrd", image + "/initrd", "-append", "console=ttyS0 panic=-1 quiet mitigations=off",
		"-netdev", "tap,id=net,script=no,downscript=no,ifname=" + name,
		"-device", "virtio-net-pci,netdev=net,romfile=," + plain + ",mac=" + mac,
		"-qmp", "unix:" + h.Path(name+".qmp") + ",server=on,wait=off",
	}, more...)
	g := &Guest{Process: h.start(h.Path(name+"-qemu.log"), nil, "qemu-system-x86_64", arguments...), host: h, name: name}
	h.lab.Await(func() error { return g.command("query-status", nil, new(struct{})) })
	return g
}

// Unplug ends QEMU, and takes its port off the bridge.
func (g *Guest) Unplug() {
	g.Kill()
	g.host.Stock("ovs-vsctl del-port %s", g.name)
	g.host.IP("link del " + g.name)
}

// Console returns what the guest has printed on this host.
func (g *Guest) Console() string {
	text, _ := os.ReadFile(g.host.Path(g.name + "-console.log"))
	return string(text)
}

// Migrate moves the guest to a QEMU that waits at an address, and returns for how long it was paused.
func (g *Guest) Migrate(address string) time.Duration {
	l := g.host.lab
	l.t.Helper()
	l.Check(g.command("migrate", map[string]string{"uri": address}, new(struct{})))
	var state struct {
		Status   string `json:"status"`
		Downtime int    `json:"downtime"`
	}
	l.Await(func() error {
		if err := g.command("query-migrate", nil, &state); err != nil || state.Status == "completed" {
			return err
		}
		return errors.New("the migration is " + state.Status)
	})
	return time.Duration(state.Downtime) * time.Millisecond
}

func (g *Guest) command(name string, arguments map[string]string, result any) error {
	conn, err := net.Dial("unix", g.host.Path(g.name+".qmp"))
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	type request struct {
		Name      string            `json:"execute"`
		Arguments map[string]string `json:"arguments,omitempty"`
	}
	replies := json.NewDecoder(conn)
	var reply struct {
		Result json.RawMessage `json:"return"`
		Fault  json.RawMessage `json:"error"`
	}
	for _, each := range []request{{Name: "qmp_capabilities"}, {name, arguments}} {
		if err := json.NewEncoder(conn).Encode(each); err != nil {
			return err
		}
		// The greeting and events come between the replies.
		for reply.Result = nil; reply.Result == nil; {
			if err := replies.Decode(&reply); err != nil {
				return err
			} else if reply.Fault != nil {
				return fmt.Errorf("%s: %s", each.Name, reply.Fault)
			}
		}
	}
	return json.Unmarshal(reply.Result, result)
}
