package host

import (
	"errors"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kiln/e2e/stock"
)

// Only older kernels take this way. The namespace ends with the test's thread.
func TestALinkThatIsRenamedWhileDownKeepsItsAddressesAndRoutes(t *testing.T) {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		stock.Missing(t, "there is no right to make a namespace", "run it with sudo")
	}
	link := netlink.NewVeth(netlink.NewLinkAttrs())
	link.Name, link.PeerName = "before", "peer"
	err := errors.Join(netlink.LinkAdd(link), setUp("before"), setUp("peer"))
	for text, gateway := range map[string]string{"192.0.2.2/24": "192.0.2.1", "2001:db8::2/64": "2001:db8::1"} {
		address, _ := netlink.ParseAddr(text)
		route := &netlink.Route{LinkIndex: link.Index, Gw: net.ParseIP(gateway)}
		err = errors.Join(err, netlink.AddrAdd(link, address), netlink.RouteAdd(route))
	}
	err = errors.Join(err, renameWhileDown(link, "after"))
	if err != nil {
		t.Fatal(err)
	}
	got := append(LastingAddresses("after"), Gateways("after")...)
	slices.SortFunc(got, netip.Addr.Compare)
	var want []netip.Addr
	for _, text := range []string{"192.0.2.1", "192.0.2.2", "2001:db8::1", "2001:db8::2"} {
		want = append(want, netip.MustParseAddr(text))
	}
	if !slices.Equal(got, want) {
		t.Errorf("its addresses and gateways are %v", got)
	}
}
