package trace

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"strings"

	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// Origins finds Northbound rows by the stage-hint of a logical flow.
type Origins map[string]*ovsdb.Row

// NewOrigins takes a Northbound, or nil.
func NewOrigins(north *ovsdb.Snapshot) Origins {
	o := Origins{}
	if north == nil {
		return o
	}
	for _, table := range north.Schema().Tables {
		for row := range north.Rows(table.Name) {
			o[HintOf(row)] = row
		}
	}
	return o
}

// HintOf returns the stage-hint of a row's flows.
func HintOf(row *ovsdb.Row) string {
	id := row.UUID()
	return hex.EncodeToString(id[:4])
}

// Origin is what a flow was made for.
type Origin struct {
	// Object is like "NetworkPolicy default/deny-all", or names a row that kiln's controller did not make.
	Object string `json:"object"`
	Rule   string `json:"rule,omitempty"`
}

func (o Origin) String() string {
	if o.Rule == "" {
		return o.Object
	}
	return fmt.Sprintf("%s (%s)", o.Object, o.Rule)
}

var externalIDs = ovsdb.MapColumn[string, string]("external_ids")

// Of returns the zero Origin for a hint that leads nowhere.
func (o Origins) Of(hint string) (origin Origin) {
	row := o[hint]
	if row == nil {
		return origin
	}
	name := ovsdb.Column[string]("name").Of(row)
	switch row.Table().Name {
	case nb.ACLTable.Table.Name:
		acl := nb.ACL{Row: row}
		origin.Rule = fmt.Sprintf("%s %d %q %s", acl.Direction(), acl.Priority(), acl.Match(), acl.Action())
	case nb.LogicalRouterPolicyTable.Name:
		policy := nb.LogicalRouterPolicy{Row: row}
		origin.Rule = fmt.Sprintf("policy %d %q %s", policy.Priority(), policy.Match(), policy.Action())
	case nb.LogicalRouterStaticRouteTable.Name:
		route := nb.LogicalRouterStaticRoute{Row: row}
		origin.Rule = fmt.Sprintf("route %s via %s", route.IPPrefix(), route.Nexthop())
	}
	ids := externalIDs.Of(row)
	return Origin{
		cmp.Or(strings.Replace(ids.Get(objects.OwnerKey), "/", " ", 1), row.Table().Name+" "+cmp.Or(name, hint)),
		cmp.Or(ids.Get(objects.RuleKey), origin.Rule),
	}
}

// Decides reports whether a hint leads to a row that allows, refuses or sends a packet elsewhere.
// The ACL by which a Subnet only tracks connections decides nothing.
func (o Origins) Decides(hint string) bool {
	row := o[hint]
	if row == nil {
		return false
	}
	if ids := externalIDs.Of(row); row.Table().Name == nb.ACLTable.Table.Name {
		return ids.Get(objects.OwnerKey) == "" || ids.Get(objects.RuleKey) != ""
	}
	switch row.Table().Name {
	case "Load_Balancer", "NAT", "Logical_Router_Policy", "Logical_Router_Static_Route":
		return true
	}
	return false
}

// ACL returns the action of the ACL to which a hint leads, or nothing.
func (o Origins) ACL(hint string) string {
	if row := o[hint]; row != nil && row.Table().Name == nb.ACLTable.Table.Name {
		return nb.ACL{Row: row}.Action()
	}
	return ""
}

// switchPort returns a view of no row if the Northbound has none of the name.
func (n *Network) switchPort(name string) nb.LogicalSwitchPort {
	for _, row := range n.origins {
		if port := (nb.LogicalSwitchPort{Row: row}); row.Table().Name == nb.LogicalSwitchPortTable.Table.Name && port.Name() == name {
			return port
		}
	}
	return nb.LogicalSwitchPort{}
}

// ownerOf returns the object that a logical port is for, or nothing.
func (n *Network) ownerOf(port string) string {
	return strings.Replace(n.switchPort(port).ExternalIDs().Get(objects.OwnerKey), "/", " ", 1)
}
