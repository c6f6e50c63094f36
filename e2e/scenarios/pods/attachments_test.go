package pods

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestAPodsInterfaceIsAsItsSubnetAndItsNetworkSay(t *testing.T) {
	fixture.InBothModes(t, func(t *testing.T, l *lab.Lab) {
		hosts := l.Cluster(fixture.DualStack("enableDHCP: true")+fixture.Object("Subnet", "told",
			`cidrBlock: "fd01::/64", enableIPv6RA: true`)+
			fixture.Object("Subnet", "blue", "cidrBlock: 10.8.0.0/24, provider: blue.kube-system.ovn"), "a", "b")
		a, b := hosts[0], hosts[1]
		b.Stock("ovs-vsctl set Interface br-phy mtu_request=1450")
		plain := a.Pod("ns/plain", "", `"kubernetes.io/ingress-bandwidth": "10M", "kubernetes.io/egress-bandwidth": "2500k"`)

		t.Log("DHCP gives the MTU that the Pod's own host does")
		for w, mtu := range map[*lab.Workload]int{plain: 1400, b.Pod("ns/wide", "", ""): 1350} {
			fixture.ExpectText(t, w.IP("link show eth0"), fmt.Sprint("mtu ", mtu))
			fixture.AwaitText(l, func() string {
				return fixture.AskDHCPv4(w, dhcpv4.MessageTypeDiscover)
			}, fmt.Sprintf("Interface MTU: [%d %d]", mtu>>8, mtu&255))
		}

		t.Log("Kubernetes' limits of bandwidth")
		limits := a.Stock("ovsdb-client dump unix:%s OVN_Northbound QoS bandwidth direction", a.Path("ovnnb_db.sock"))
		fixture.ExpectText(t, strings.Join(strings.Fields(limits), " "), "rate=10000} to-lport", "rate=2500} from-lport")

		t.Log("router advertisements count only where the Subnet sends them")
		for w, want := range map[*lab.Workload]string{plain: "0\n", a.Attach("told", "told"): "1\n"} {
			var got []byte
			l.Check(w.Do(func() (err error) {
				got, err = os.ReadFile("/proc/sys/net/ipv6/conf/eth0/accept_ra")
				return err
			}))
			fixture.ExpectText(t, string(got), want)
		}

		t.Log("a default network, and the routes of its configuration")
		w := l.Workload("blue", "10.8.0.2/24")
		call := func(command, routes string) (string, error) {
			return a.CNI(lab.Call{Command: command, Container: "blue", Netns: w.Path(), Config: `"provider": "blue.kube-system.ovn",
				"args": {"cni": {"annotations": {"v1.multus-cni.io/default-network": "blue",
					"blue.kube-system.ovn.kubernetes.io/routes": "[{\"dst\": \"10.7.0.0/16\", \"gw\": ` +
				`\"10.8.0.252\"}]"}}}, "routes": ` + routes + ","})
		}
		const faulty = `[{"dst": "nowhere"}]`
		_, err := call("ADD", faulty)
		fixture.ExpectText(t, fmt.Sprint(err), "routes in the network configuration", "nowhere")
		result, err := call("ADD", `[{"dst": "10.9.0.0/16", "gw": "10.8.0.254"}, {"dst": "10.7.0.0/16", "gw": "10.8.0.253"}]`)
		l.Check(err)
		fixture.ExpectText(t, result, "10.9.0.0/16")
		fixture.ExpectText(t, w.IP("route"), "default via 10.8.0.1", "10.9.0.0/16 via 10.8.0.254", "10.7.0.0/16 via 10.8.0.252")
		w.Pings(plain.IPs()[0].String())
		_, err = call("DEL", faulty)
		l.Check(err)
	})
}
