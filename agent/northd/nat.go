package northd

import (
	"errors"
	"fmt"
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A nat is a valid NAT row on a router.
type nat struct {
	// inward is for DNAT, and outward for SNAT.
	inward, outward, stateless bool
	external                   netip.Addr
	logical                    netip.Prefix
	ports                      lflow.PortRange
	// The address set, if any, of the other ends that it is limited to or leaves alone.
	others   string
	exempts  bool
	match    string
	priority int
	// gateway is its distributed gateway port, and has no name on a gateway router.
	gateway routerPort
	// A floating address leaves from its port's own chassis, with its own MAC.
	floatingPort string
	floatingMAC  ether.MAC
	floats       bool
	backup       backup
}

type natTables struct {
	// nats is keyed by router and row.
	nats              *derive.Table[link, nat]
	natsOfRouter      *derive.Index[ovsdb.UUID, link, nat]
	floatingRouters   *datapathSet
	floatingAddresses *derive.Table[netip.Addr, struct{}]
}

func (t nat) family() lflow.Family { return lflow.FamilyOf(t.external) }

// mac is the one that the external address has, on a distributed gateway port.
func (t nat) mac() ether.MAC {
	if t.floats {
		return t.floatingMAC
	}
	return t.gateway.MAC
}

// here is true on the chassis that translates.
func (t nat) here() lflow.Match {
	if t.floats {
		return lflow.IsChassisResident(t.floatingPort)
	}
	return t.gateway.here()
}

func (n *northd) parseNAT() {
	n.claimColumns("Logical_Router", "nat")
	n.claimColumns("NAT", "type external_ip external_mac external_port_range logical_ip logical_port")
	n.claimColumns("NAT", "allowed_ext_ips exempted_ext_ips gateway_port priority match")
	n.claimOptions("NAT", "stateless")
	natRows := rows.Read(n.nb, nb.NATTable.Table)
	members := rows.ReadMembers(n.nb, nb.LogicalRouterTable.Table, nb.LogicalRouterTable.NAT)
	members.Describe(func(m link) string { return natRows.Subject(m.Right) })
	routers := derive.NewSet[ovsdb.UUID](n.engine, "router with floating addresses")
	addresses := derive.NewSet[netip.Addr](n.engine, "address with a floating one")
	n.nats = derive.Map(members, "NAT", func(r *derive.Run, m link, _ struct{}) (nat, bool) {
		row := natRows.OrZero(r, m.Right)
		if !n.bound.Has(r, m.Left) {
			return nat{}, false
		}
		// Incus has such a rule for each instance, only to have the address announced by a gateway.
		isIdentity := row.ExternalIP() == row.LogicalIP()
		if isIdentity && n.routers.OrZero(r, m.Left).chassis == "" && !n.gatewaysOf.Has(r, m.Left) {
			return nat{}, false
		}
		kind := rowKind[nb.NAT]{
			view: nb.NATTable.View,
			check: func(row nb.NAT) error {
				_, err := n.natOf(r, m.Left, row)
				return err
			},
			restricts: func(nb.NAT) bool { return false },
		}
		versions := inForce(n, r, kind, row.Row)
		if len(versions) == 0 {
			return nat{}, false
		}
		v := versions[0]
		t, _ := n.natOf(r, m.Left, v.row) // it has passed the check
		t.backup = v.backup
		if v.row.Match() != "" {
			t.match = v.match.String()
		}
		if t.floatingPort != "" && t.gateway.isGateway {
			routers.Add(r, m.Left)
			if !n.isTunnelled(r, t.gateway) {
				t.floats = true
				addresses.Add(r, t.logical.Addr())
			}
		}
		return t, true
	})
	n.natsOfRouter = derive.ByLeft(n.nats)
	n.floatingRouters = derive.Distinct(routers)
	n.floatingAddresses = derive.Distinct(addresses)
}

func (n *northd) natOf(r *derive.Run, router ovsdb.UUID, row nb.NAT) (nat, error) {
	t, err := parseNATRow(row)
	if err == nil {
		err = t.limit(r, row, n.setNames)
	}
	if err == nil {
		t.gateway, err = n.gatewayFor(r, router, row, t.external)
	}
	return t, err
}

func parseNATRow(row nb.NAT) (t nat, err error) {
	t = nat{inward: row.Type() != nb.NATTypeSNAT, outward: row.Type() != nb.NATTypeDNAT, priority: int(row.Priority())}
	t.stateless = t.inward && t.outward && ovsdb.IsTrue(row.Options().Get("stateless"))
	external, err := ether.ParseIP(row.ExternalIP())
	t.external = external.Addr()
	if err != nil || !external.IsSingleIP() {
		return t, fmt.Errorf("external_ip %q is not one IP address", row.ExternalIP())
	}
	if t.logical, err = ether.ParseIP(row.LogicalIP()); err != nil || t.logical.Addr().Is4() != t.external.Is4() ||
		t.inward && !t.logical.IsSingleIP() {
		return t, fmt.Errorf("logical_ip %q is not an address, or for snat a network, of external_ip's family", row.LogicalIP())
	}
	if text := row.ExternalPortRange(); text != "" {
		if t.ports, err = lflow.ParsePortRange(text); err != nil {
			return t, fmt.Errorf("external_port_range: %w", err)
		}
	}
	if text, ok := row.ExternalMAC(); ok && t.inward && t.outward {
		if t.floatingMAC, err = ether.ParseMAC(text); err != nil {
			return t, fmt.Errorf("external_mac: %w", err)
		}
		t.floatingPort, _ = row.LogicalPort()
	}
	return t, checkBoolean(row.Options(), "stateless")
}

func (t *nat) limit(r *derive.Run, row nb.NAT, setNames *derive.Table[ovsdb.UUID, string]) error {
	set, isLimited := row.AllowedExtIPs()
	if exempted, ok := row.ExemptedExtIPs(); ok && isLimited {
		return errors.New("it has both allowed_ext_ips and exempted_ext_ips")
	} else if ok {
		set, t.exempts = exempted, true
	} else if !isLimited {
		return nil
	}
	t.others = setNames.OrZero(r, set)
	if _, ok := lflow.IP4Src.InSet(t.others); !ok {
		return fmt.Errorf("a flow cannot name the address set %q", t.others)
	}
	return nil
}

func (n *northd) gatewayFor(r *derive.Run, router ovsdb.UUID, row nb.NAT, external netip.Addr) (routerPort, error) {
	if options := n.routers.OrZero(r, router); options.chassis != "" {
		return routerPort{}, nil
	}
	g, ok := n.gatewaysOf.Get(r, router)
	if !ok {
		return routerPort{}, errors.New("its router has neither options:chassis nor a gateway port")
	}
	if id, isNamed := row.GatewayPort(); isNamed {
		if p := n.routerPorts.OrZero(r, id); p.isGateway && p.router == router {
			return p, nil
		}
		return routerPort{}, errors.New("its gateway_port is not one of its router's")
	}
	if _, p, ok := n.routerPortsByName.First(r, g.only); ok {
		return p, nil
	}
	for _, a := range n.attachmentsFor(r, router, external) {
		if p := n.routerPorts.OrZero(r, a.port); p.isGateway {
			return p, nil
		}
	}
	return routerPort{}, errors.New("its router has several gateway ports, and none is on external_ip's network; set gateway_port")
}
