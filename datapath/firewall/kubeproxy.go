package firewall

import (
	"fmt"
	"slices"
)

// The table of kube-proxy's nftables mode, and the chain in which its iptables mode rejects Services without endpoints.
const kubeProxyTable, kubeProxyChain = "kube-proxy", "KUBE-SERVICES"

// KubeProxy returns the chains by which kube-proxy, running or not, filters what the host sends.
func (r Ruleset) KubeProxy() (chains []Chain) {
	for _, c := range r.Chains {
		switch {
		case c.hook != Output:
		case c.table.name == kubeProxyTable:
			chains = append(chains, c)
		case c.program() != "" && slices.Contains(c.chains, kubeProxyChain):
			chains = append(chains, Chain{table: c.table, name: kubeProxyChain, hook: Output})
		}
	}
	return chains
}

// Removal returns the command that takes the rules of such a chain away.
func (c Chain) Removal() string {
	if c.table.name == kubeProxyTable {
		return fmt.Sprintf("nft delete table %s %s", familyNames[c.family], kubeProxyTable)
	}
	return fmt.Sprintf("%s -F %s", c.table.program(), c.name)
}
