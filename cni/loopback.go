package cni

import (
	"net"
	"os"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/cni/pkg/version"
	json "github.com/go-json-experiment/json/v1"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Loopback is the name of a plugin that containerd calls for each Pod, and that a host without another network may lack.
const Loopback = "loopback"

// LoopbackMain is Main for that plugin.
func LoopbackMain() int {
	nothing := func(*skel.CmdArgs) error { return nil }
	failure := skel.PluginMainFuncsWithError(
		skel.CNIFuncs{Add: raiseLoopback, Del: nothing, Check: nothing, Status: nothing, GC: nothing}, version.All, "kiln")
	if failure == nil {
		return 0
	}
	_ = failure.Print()
	return 1
}

func raiseLoopback(args *skel.CmdArgs) error {
	var config types.PluginConf
	if err := json.Unmarshal(args.StdinData, &config); err != nil {
		return err
	}
	namespace, err := os.Open(args.Netns)
	if err != nil {
		return err
	}
	defer namespace.Close()
	handle, err := netlink.NewHandleAt(netns.NsHandle(namespace.Fd()), unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	// Each namespace has it as its first link.
	if err := handle.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}); err != nil {
		return err
	}
	return types.PrintResult(&current.Result{
		CNIVersion: current.ImplementedSpecVersion,
		Interfaces: []*current.Interface{{Name: "lo", Sandbox: args.Netns}},
		IPs:        []*current.IPConfig{{Interface: new(0), Address: net.IPNet{IP: net.IPv4(127, 0, 0, 1), Mask: net.CIDRMask(8, 32)}}},
	}, config.CNIVersion)
}
