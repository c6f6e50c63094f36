package hostnet

import (
	"fmt"
	"strings"

	"kiln/agent/health"
	"kiln/datapath/firewall"
)

// leftovers is what is known of the rules that Kube-OVN has left on the host.
type leftovers struct {
	standing          *health.Standing
	hadRules, areGone bool
	failures          int
}

// removeLeftovers is for when kiln's table does the work of those rules. Connections that they translated live on in the kernel.
func (n *network) removeLeftovers() {
	l := &n.leftovers
	if l.areGone {
		return
	}
	found, err := firewall.RemoveKubeOVNRules()
	if found && err == nil {
		n.Log.Info("removed Kube-OVN's rules from iptables")
	}
	l.hadRules = l.hadRules || found
	if err == nil && (l.hadRules || firewall.HasLegacy()) {
		err = firewall.RemoveKubeOVNSets()
	}
	if err == nil {
		l.areGone = true
		l.standing.Replace()
		return
	}
	// The kernel lets go of a set only a moment after its rule.
	l.failures++
	if l.failures > 1 {
		const remedy = `for p in iptables ip6tables; do $p-save | grep -v 'OVN-\|ovn[46]0\|ovn-subnet-gateway' | $p-restore; done`
		message := fmt.Sprintf("%s. To remove them, run: %s", strings.ReplaceAll(err.Error(), "\n", "; "), remedy)
		l.standing.Replace(health.Problem{Subject: "Kube-OVN's rules in iptables", Message: message})
	}
}
