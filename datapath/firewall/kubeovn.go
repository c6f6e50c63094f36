package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

var kubeOVNChains = []string{"OVN-PREROUTING", "OVN-POSTROUTING", "OVN-OUTPUT", "OVN-MASQUERADE", "OVN-NAT-POLICY"}

func isKubeOVNChain(name string) bool {
	return slices.Contains(kubeOVNChains, name) || strings.HasPrefix(name, "OVN-NAT-PSUBNET-")
}

func isKubeOVNSet(name string) bool {
	return strings.HasPrefix(name, "ovn40") || strings.HasPrefix(name, "ovn60")
}

func (r rule) isKubeOVNs() bool {
	usesSet := slices.ContainsFunc(r.ipSets, func(index uint16) bool { return isKubeOVNSet(nameOfSet(index)) })
	return usesSet || isKubeOVNChain(r.verdict.chain) || strings.HasPrefix(r.comment, "ovn-subnet-gateway")
}

// nameOfSet returns nothing if there is no such ipset.
func nameOfSet(index uint16) string {
	const option, byIndex, protocol, setAt, nameSize = 83, 7, 6, 8, 32
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(socket)
	request := make([]byte, setAt+nameSize)
	binary.NativeEndian.PutUint32(request, byIndex)
	binary.NativeEndian.PutUint32(request[4:], protocol)
	binary.NativeEndian.PutUint16(request[setAt:], index)
	if getOption(socket, unix.SOL_IP, option, request) != nil {
		return ""
	}
	return unix.ByteSliceToString(request[setAt:])
}

// RemoveKubeOVNRules removes that program's rules and chains from iptables' tables in one step, and reports whether there were any.
// It cannot write to iptables-legacy.
func RemoveKubeOVNRules() (found bool, _ error) {
	conn, err := nftables.New()
	if err != nil {
		return false, err
	}
	for _, family := range []uint8{unix.NFPROTO_IPV4, unix.NFPROTO_IPV6} {
		hasAny, err := planRemoval(conn, family)
		if err != nil {
			return false, err
		}
		found = found || hasAny
	}
	return found, conn.Flush()
}

func planRemoval(conn *nftables.Conn, family uint8) (found bool, _ error) {
	tables, err := readTables(family, nil)
	if err != nil {
		return false, err
	}
	chains, err := ask(unix.NFT_MSG_GETCHAIN, unix.NLM_F_DUMP, family)
	if err != nil {
		return false, err
	}
	var emptied []*nftables.Chain
	for _, a := range chains {
		t := tables[a.text(unix.NFTA_CHAIN_TABLE)]
		if t == nil || !slices.Contains([]string{filterTable, "nat", "mangle"}, t.name) {
			continue
		}
		table := &nftables.Table{Name: t.name, Family: nftables.TableFamily(family)}
		chain := &nftables.Chain{Table: table, Name: a.text(unix.NFTA_CHAIN_NAME)}
		if isKubeOVNChain(chain.Name) {
			conn.FlushChain(chain)
			emptied = append(emptied, chain)
		}
		// Its other rules are in the built-in chains. kube-proxy may have thousands of others.
		if a[unix.NFTA_CHAIN_HOOK] == nil {
			continue
		}
		rules, err := t.rules(chain.Name)
		for _, r := range rules {
			if r.isKubeOVNs() {
				found = true
				err = errors.Join(err, conn.DelRule(&nftables.Rule{Table: chain.Table, Chain: chain, Handle: r.handle}))
			}
		}
		if err != nil {
			return false, err
		}
	}
	for _, chain := range emptied {
		conn.DelChain(chain)
	}
	return found || len(emptied) > 0, nil
}

// RemoveKubeOVNSets destroys that program's ipsets. It fails for one that a rule still names.
func RemoveKubeOVNSets() (failures error) {
	sets, _ := netlink.IpsetListAll() // a kernel without ipsets has none
	for _, set := range sets {
		if isKubeOVNSet(set.SetName) && netlink.IpsetDestroy(set.SetName) != nil {
			failures = errors.Join(failures, fmt.Errorf("a rule still names the ipset %s", set.SetName))
		}
	}
	return failures
}
