package northd

import (
	"fmt"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// declareVariables copies the values that each chassis fills into templates.
func (n *northd) declareVariables() {
	n.claimColumns("Chassis_Template_Var", "chassis variables")
	table := sb.ChassisTemplateVarTable
	copies := rows.Own(n.toSB, table.Table, func(row sb.ChassisTemplateVar) (string, bool) { return row.Chassis(), true })
	values := rows.OwnKeys(n.toSB, table.Table, table.Variables, everyName[sb.ChassisTemplateVar])
	source := nb.ChassisTemplateVarTable
	chassis := derive.Map(rows.Read(n.nb, source.Table), "chassis with variables",
		func(r *derive.Run, _ ovsdb.UUID, row nb.ChassisTemplateVar) (string, bool) {
			copies.Want(r, row.Chassis(), table.Chassis.Is(row.Chassis()))
			return row.Chassis(), true
		})
	derive.Each(rows.ReadEntries(n.nb, source.Table, source.Variables), "variable",
		func(r *derive.Run, key derive.Pair[ovsdb.UUID, string], value string) {
			values.Set(r, copies.Ref(r, chassis.OrZero(r, key.Left)), key.Right, value)
		})
}

// A templateVIP is one whose address, port or backends differ from chassis to chassis.
type templateVIP struct {
	balancer
	address  lflow.Template
	backends []lflow.Template
}

func hasVariables(address, backends string) bool {
	return strings.Contains(address, "^") || strings.Contains(backends, "^")
}

// parseTemplates returns the backends that it could read, even with an error.
func parseTemplates(family lflow.Family, address, backends string) (v templateVIP, isVIP bool, err error) {
	v.address, err = family.ParseTemplate(address)
	if err != nil {
		return v, false, err
	}
	for _, text := range ether.SplitList(backends) {
		backend, fault := family.ParseTemplate(text)
		if fault != nil {
			err = fault
		} else {
			v.backends = append(v.backends, backend)
		}
	}
	return v, true, err
}

func checkTemplates(address, backends string) error {
	_, _, err := parseTemplates(lflow.IPv4, address, backends)
	if _, _, asIPv6 := parseTemplates(lflow.IPv6, address, backends); asIPv6 == nil {
		return nil
	}
	return err
}

func parseTemplateVIP(r *derive.Run, b balancer, address, backends string) (templateVIP, bool) {
	if b.templateFamily == 0 {
		r.Problem("the VIP %s is left out: it has variables, which need options:template=true", address)
		return templateVIP{}, false
	}
	v, isVIP, err := parseTemplates(b.templateFamily, address, backends)
	if err != nil && isVIP {
		r.Problem("a backend of %s is left out: %v", address, err)
	} else if err != nil {
		r.Problem("a VIP is left out: %v", err)
	}
	if b.affinity > 0 {
		r.Problem("options:affinity_timeout is without effect on %s, which has variables", address)
	}
	v.balancer = b
	return v, isVIP
}

func templateFamilyOf(options ovsdb.Map[string, string]) lflow.Family {
	switch {
	case !ovsdb.IsTrue(options.Get("template")):
		return 0
	case options.Get("address-family") == "ipv6":
		return lflow.IPv6
	}
	return lflow.IPv4
}

func (n *northd) declareTemplateVIPs() {
	n.claimOptions("Load_Balancer", "template address-family")
	derive.Each(n.templateVIPs, "VIP with variables", func(r *derive.Run, key vipKey, v templateVIP) {
		family := v.templateFamily
		toAddress := family.Dst().Equals(v.address.Address)
		dialled, rank := toAddress, 0
		save := lflow.Actions{lflow.Assign(family.BalancedAddress(), v.address.Address)}
		if _, _, port := lflow.Transport(v.protocol); v.address.HasPort {
			dialled, rank = lflow.And(toAddress, port.Equals(v.address.Port)), 1
			save = append(save, lflow.Assign(lflow.BalancedPort, v.address.Port))
		}
		onSwitches := n.flowsOnGroup(r, v.switches, key.Left).forSenders()
		onRouters := n.flowsOnGroup(r, v.routers, key.Left)
		onSwitches.add(pipeline.SwitchInPreACL, 105+rank, dialled, then(save, &lflow.Balance{})...)
		onRouters.add(pipeline.RouterInDefrag, 100, lflow.And(pipeline.OnGateway, toAddress), unDNAT)
		choose := func(f flowSet, at balancingSite) {
			actions := v.withoutBackends(at, fmt.Sprint(v.address), key.Left)
			if len(v.backends) > 0 {
				actions = then(then(at.before, save...), &lflow.Balance{Templates: v.backends, HashFields: v.hashFields, Source: at.source})
			}
			f.add(at.choose, 110+10*rank, lflow.And(at.isNew, dialled), actions...)
		}
		choose(onSwitches, switchSite)
		choose(onRouters, v.routerSite())
	})
}
