package traffic

import (
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/guide"
	"kiln/e2e/lab"
)

func TestTheGuideToATenantsCloud(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Cluster("# nothing\n", "a")[0]
	outside := l.Cable("public", h).Outsider("outside", "172.20.0.1/24")
	outside.Serve(80)
	guest := l.Workload("tap0", "10.1.0.10/24")
	guest.MAC = fixture.Must(ether.ParseMAC("52:54:00:00:00:10"))
	h.Wire(guest)
	guest.Via("10.1.0.1").Serve(80)
	guest.Serve(22)
	g := guide.Open(l, "tenantcloud.md")
	var manifests string
	declare := func(headings ...string) {
		for _, heading := range headings {
			manifests += "---\n" + g.Text(heading, "yaml")
			h.Publish(manifests)
		}
	}
	declare("1. The physical network", "2. The Vpc", "3. The group", "4. The machine")
	g.Follow("4. The machine")
	declare("5. The ways in")
	g.Follow("5. The ways in", "6. Check it")
	fixture.ExpectText(t, fixture.AskDHCPv4(guest, dhcpv4.MessageTypeDiscover), "10.1.0.10")
	outside.Hears("tcp 172.20.0.50:80", "tap0 sees 172.20.0.1")
	outside.Hears("tcp 172.20.0.51:80", "tap0 sees 172.20.0.1")
	outside.Hears("tcp 172.20.0.50:22", "silence")
	guest.Hears("tcp 172.20.0.1:80", "outside sees 172.20.0.50")
}
