package traffic

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

var codeBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")

// follow does what a guide says: it adds each block of YAML to the manifests, and runs each command until that prints what is shown.
func follow(l *lab.Lab, h *lab.Host, guide string) (commands int) {
	var manifests string
	for _, block := range codeBlock.FindAllStringSubmatch(guide, -1) {
		if block[1] == "yaml" {
			manifests += "---\n" + block[2]
			h.Publish(manifests)
			continue
		}
		for _, step := range strings.Split(block[2], "$ ")[1:] {
			command, shown, _ := strings.Cut(step, "\n")
			commands++
			if arguments, isKiln := strings.CutPrefix(command, "kiln "); isKiln {
				awaitShown(l, h, arguments, shown)
			} else {
				h.Stock("%s", command)
			}
		}
	}
	return commands
}

// awaitShown takes "..." for any text.
func awaitShown(l *lab.Lab, h *lab.Host, arguments, shown string) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	l.Await(func() error {
		out, _ := h.TryKiln(arguments)
		for part := range strings.SplitSeq(shown, "...") {
			if !strings.Contains(words(out), words(part)) {
				return fmt.Errorf("kiln %s prints:\n%s\nand not:\n%s", arguments, out, shown)
			}
		}
		return nil
	})
}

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
	if commands := follow(l, h, string(fixture.Must(os.ReadFile("../../../docs/tenantcloud.md")))); commands < 5 {
		t.Fatalf("the guide has only %d commands", commands)
	}
	fixture.ExpectText(t, fixture.AskDHCPv4(guest, dhcpv4.MessageTypeDiscover), "10.1.0.10")
	outside.Hears("tcp 172.20.0.50:80", "tap0 sees 172.20.0.1")
	outside.Hears("tcp 172.20.0.51:80", "tap0 sees 172.20.0.1")
	outside.Hears("tcp 172.20.0.50:22", "silence")
	guest.Hears("tcp 172.20.0.1:80", "outside sees 172.20.0.50")
}
