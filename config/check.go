package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Addresses reads OVSDB's forms of address, which this package does not know.
type Addresses interface {
	Remote(text string) (Address, error)
	Listener(text string) (Address, error)
}

// Address is what checking needs to know of a remote or a listener.
type Address struct {
	TLS bool
	// Exposed means that other hosts could connect without proving who they are.
	Exposed bool
}

// check finds the combinations that cannot work.
func (l *loader) check(c *Config, addresses Addresses) (faults []error) {
	refuseIf := func(wrong bool, key, format string, args ...any) {
		if wrong {
			faults = append(faults, l.blame(key, fmt.Errorf(format, args...)))
		}
	}
	if c.Zone {
		c.Roles = slices.Concat(allRoles, slices.DeleteFunc(c.Roles, func(r Role) bool { return r != RoleManager }))
		for _, key := range []string{
			"raft-addr", "raft-peers", "raft-join", "nb-listen", "sb-listen", "nb", "sb", "schema", "interconnect",
		} {
			refuseIf(len(c.texts[key]) > 0, key, "it does not go with zone, whose databases are the host's alone")
		}
		refuseIf(len(c.Objects) == 0 && c.Kubeconfig == "", "zone",
			"it needs objects, the Southbound listeners of the central hosts, or kubeconfig")
		refuseIf(c.Manifests != "" && !c.Has(RoleManager), "manifests", "with zones, it needs the role manager")
	} else if c.Has(RoleManager) {
		refuseIf(c.Has(RoleNorthd) || c.Has(RoleController) || c.Has(RoleNode), "role",
			"without zone, the manager goes only with the role db")
		refuseIf(!c.Has(RoleDB) && len(c.Objects)+len(c.SB) == 0 && c.Kubeconfig == "", "role",
			"the manager needs the role db, objects or kubeconfig")
	}
	if len(c.Interconnect.Peers) > 0 {
		refuseIf(!c.Has(RoleController) || c.TLSCert == "" || !c.Has(RoleDB) && len(c.SB) == 0, "interconnect",
			"it needs the role controller, a certificate, and the Southbound")
	}
	if len(c.Roles) == 0 {
		return []error{l.blame("role", errors.New("no role is given: expected db, northd, controller, node or all"))}
	}
	for _, s := range []struct {
		key   string
		isSet bool
		role  Role
	}{
		{"nb-listen", len(c.NBListen) > 0, RoleDB}, {"sb-listen", len(c.SBListen) > 0, RoleDB}, {"schema", len(c.Schemas) > 0, RoleDB},
		{"raft-addr", c.RaftAddr.IsValid(), RoleDB}, {"raft-peers", len(c.RaftPeers) > 0, RoleDB}, {
			"manifests", c.Manifests != "" && !c.Has(RoleManager), RoleController,
		},
		{"encap-ip", c.EncapIP.IsValid(), RoleNode}, {"node-labels", len(c.NodeLabels) > 0, RoleNode}, {"gateway", c.Gateway, RoleNode},
		{"bgp-neighbors", len(c.BGP.Neighbors) > 0, RoleNode}, {"hw-offload", c.HardwareOffload, RoleNode},
		{"observe-file", c.ObserveFile != "", RoleNode},
	} {
		refuseIf(s.isSet && !c.Has(s.role), s.key, "it needs the role %s", s.role)
	}
	if central := c.Has(RoleNorthd) || c.Has(RoleController); central && !c.Has(RoleDB) {
		refuseIf(len(c.NB) == 0, "role", "without the role db, northd and the controller need nb")
		refuseIf(len(c.SB) == 0 && (c.Has(RoleNorthd) || len(c.Objects) == 0 && c.Kubeconfig == ""), "role",
			"without the role db, northd and the controller need sb")
	}
	for key, isSet := range map[string]bool{
		"manifests": c.Manifests != "", "objects": len(c.Objects) > 0, "node-labels": len(c.NodeLabels) > 0,
	} {
		refuseIf(isSet && c.Kubeconfig != "", key, "it does not go with kubeconfig, which takes all objects from Kubernetes")
	}
	refuseIf(c.Remote.Namespace != "" && c.Kubeconfig == "", "remote-namespace", "it needs kubeconfig")
	refuseIf(c.Pinger.Service != "" && c.Kubeconfig == "", "pinger-service", "it needs kubeconfig")
	if own, isListed := c.RaftPeers[c.Name]; len(c.RaftPeers) > 0 {
		refuseIf(!c.RaftAddr.IsValid(), "raft-peers", "it needs raft-addr")
		refuseIf(!isListed, "raft-peers", "expected this host's name, %s, among them", c.Name)
		refuseIf(isListed && c.RaftAddr.IsValid() && own != c.RaftAddr, "raft-peers", "it has %s at %v, but raft-addr is %v", c.Name, own,
			c.RaftAddr)
	}
	refuseIf(len(c.RaftJoin) > 0 && !c.RaftAddr.IsValid(), "raft-join", "it needs raft-addr")
	refuseIf(len(c.RaftJoin) > 0 && len(c.RaftPeers) > 0, "raft-join", "it does not go with raft-peers, which founds a cluster")
	refuseIf(len(c.BGP.Neighbors) > 0 && c.BGP.AS == 0, "bgp-neighbors", "it needs bgp-as")
	refuseIf(len(c.BGP.Neighbors) == 0 && c.BGP.AS != 0, "bgp-as", "it needs bgp-neighbors")
	c.checkBeside(refuseIf)
	hasTLS := c.TLSCert != ""
	for key, file := range map[string]string{"tls-cert": c.TLSCert, "tls-key": c.TLSKey, "tls-ca": c.TLSCA} {
		refuseIf(file != "" && (c.TLSCert == "" || c.TLSKey == "" || c.TLSCA == ""), key, "tls-cert, tls-key and tls-ca go together")
	}
	const exposed = "%v would let anyone who can reach it change the network: use TLS or a loopback address, or set insecure"
	refuseIf(c.RaftAddr.IsValid() && !c.RaftAddr.Addr().IsLoopback() && !hasTLS && !c.Insecure, "raft-addr", exposed, c.RaftAddr)
	for key, texts := range map[string][]string{
		"nb-listen": c.NBListen, "sb-listen": c.SBListen, "nb": c.NB, "sb": c.SB, "objects": c.Objects,
	} {
		parse := addresses.Remote
		if strings.HasSuffix(key, "-listen") {
			parse = addresses.Listener
		}
		for _, text := range texts {
			address, err := parse(text)
			faults = append(faults, l.blame(key, err))
			refuseIf(address.Exposed && !c.Insecure, key, exposed, text)
			refuseIf(address.TLS && !hasTLS, key, "%s needs tls-cert, tls-key and tls-ca", text)
		}
	}
	for _, pods := range c.PodCIDR {
		refuseIf(slices.ContainsFunc(c.JoinCIDR, pods.Overlaps), "pod-cidr", "%v overlaps join-cidr", pods)
	}
	return faults
}
