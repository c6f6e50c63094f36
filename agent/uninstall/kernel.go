package uninstall

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"kiln/agent/node/attach"
	"kiln/agent/node/hostnet"
	"kiln/agent/node/provider"
	"kiln/agent/node/vpcprobe"
	"kiln/datapath/firewall"
	"kiln/datapath/host"
	"kiln/datapath/nft"
)

// findPluginFiles finds none without Kubernetes, where it is the operator who installs the plugin.
func (s *survey) findPluginFiles() {
	if s.cfg.Kubeconfig == "" {
		return
	}
	for _, path := range (attach.Installation{BinDir: s.cfg.CNIBinDir, ConfDir: s.cfg.CNIConfDir}).Files() {
		s.add("the file "+path, func() error { return os.Remove(path) })
	}
}

// findPlugs goes by name, as a veth is made before its port. Its queueing discipline goes with it.
func (s *survey) findPlugs() {
	names, err := host.Veths()
	s.fail(err)
	names = slices.DeleteFunc(append(names, host.Loans()...), func(name string) bool { return !attach.IsPlugName(name) })
	if len(names) == 0 {
		return
	}
	s.add(counted(len(names), "workload's interface", "workloads' interfaces"), func() (failures error) {
		for _, name := range names {
			failures = errors.Join(failures, host.Unplug(name, nil))
		}
		return failures
	})
}

func counted(n int, one, several string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", several)
}

func (s *survey) findRouting() {
	routing, err := host.OwnRouting()
	s.fail(err)
	if !routing.IsEmpty() {
		s.add("kiln's routes and routing rules", routing.Remove)
	}
}

// findOffers finds the routes for a routing daemon, which ovn-controller marks in the same way.
func (s *survey) findOffers() {
	offers, _, err := host.ReadRoutes(func(host.Heard) bool { return false })
	s.fail(err)
	if len(offers) == 0 {
		return
	}
	s.add(counted(len(offers), "route for a routing daemon", "routes for a routing daemon"), func() (failures error) {
		for _, offer := range offers {
			failures = errors.Join(failures, offer.Withdraw())
		}
		return failures
	})
}

func (s *survey) findDevices() {
	names, err := host.OwnVRFs()
	s.fail(err)
	if _, hasHybrid := host.LinkNamed(hostnet.HybridLink); hasHybrid {
		names = append(names, hostnet.HybridLink)
	}
	for _, name := range names {
		s.add("the device "+name, func() error { return host.RemoveLink(name) })
	}
	// Only Open vSwitch knows whether one of these is on a bridge.
	if s.ovs.Err() != nil {
		return
	}
	for _, device := range provider.MadeInterfaces() {
		if len(host.LastingAddresses(device.Name)) > 0 {
			continue
		}
		s.add("the VLAN device "+device.Name, func() error {
			isRemoved, err := provider.RemoveInterface(s.ovs, device)
			if !isRemoved {
				return errStays
			}
			return err
		})
	}
}

func (s *survey) findFilters() {
	for _, name := range []string{hostnet.TableName, vpcprobe.TableName} {
		hasTable, err := nft.HasTable(name)
		s.fail(err)
		if hasTable {
			s.add("the nftables table inet "+name, func() error { return nft.RemoveTable(name) })
		}
	}
	chains, err := firewall.Opened()
	if !nft.IsUnsupported(err) {
		s.fail(err)
	}
	for _, chain := range chains {
		s.add(fmt.Sprintf("kiln's rules in the %v", chain), chain.CloseForwarding)
	}
}
