package network

import (
	"fmt"
	"slices"
	"strings"

	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// NamedSets refuses an edit whose matches bring in a set that does not exist, as that would take a drop away.
type NamedSets struct {
	known *derive.Table[lflow.SetName, struct{}]
	// inZones means that each Northbound has only the controller's sets, and not all have the same.
	inZones bool
}

func ReadNamedSets(e *derive.Engine, north *rows.Feed, at site.Site) NamedSets {
	known := derive.NewSet[lflow.SetName](e, "set in the Northbound")
	addressSets := derive.Map(rows.Read(north, nb.AddressSetTable.Table), "address set's name",
		func(_ *derive.Run, _ ovsdb.UUID, row nb.AddressSet) (string, bool) { return row.Name(), true })
	derive.Each(addressSets, "known address set", func(r *derive.Run, _ ovsdb.UUID, name string) {
		known.Add(r, lflow.SetName{Name: name})
	})
	groups := derive.Map(rows.Read(north, nb.PortGroupTable.Table), "port group's name",
		func(_ *derive.Run, _ ovsdb.UUID, row nb.PortGroup) (string, bool) { return row.Name(), true })
	derive.Each(groups, "known port group", func(r *derive.Run, _ ovsdb.UUID, name string) {
		known.Add(r, lflow.SetName{Name: name, IsPortGroup: true})
		known.Add(r, lflow.SetName{Name: name + "_ip4"})
		known.Add(r, lflow.SetName{Name: name + "_ip6"})
	})
	return NamedSets{known: derive.Distinct(known), inZones: at.IsSplit()}
}

func (s NamedSets) CheckVpc(r *derive.Run, from, to *objects.Vpc) []objects.FieldError {
	matchesOf := func(v *objects.Vpc) (texts []string) {
		for _, policy := range v.Spec.PolicyRoutes {
			texts = append(texts, policy.Match)
		}
		return texts
	}
	return s.check(r, "spec.policyRoutes", matchesOf(from), matchesOf(to))
}

func (s NamedSets) CheckSubnet(r *derive.Run, from, to *objects.Subnet) []objects.FieldError {
	matchesOf := func(subnet *objects.Subnet) (texts []string) {
		for _, own := range subnet.Spec.ACLs {
			texts = append(texts, own.Match)
		}
		return texts
	}
	return s.check(r, "spec.acls", matchesOf(from), matchesOf(to))
}

func setsIn(text string) []lflow.SetName {
	if !strings.ContainsAny(text, "$@") {
		return nil
	}
	match, err := lflow.ParseMatch(text)
	if err != nil {
		return nil
	}
	return lflow.Sets(match)
}

func (s NamedSets) check(r *derive.Run, field string, before, after []string) (faults []objects.FieldError) {
	var inUse []lflow.SetName
	for _, text := range before {
		inUse = append(inUse, setsIn(text)...)
	}
	for i, text := range after {
		for _, set := range setsIn(text) {
			if !slices.Contains(inUse, set) && !s.exists(r, set) {
				place := fmt.Sprintf("%s[%d].match", field, i)
				faults = append(faults, objects.FieldError{Field: place, Err: fmt.Errorf("there is no %v", set)})
			}
		}
	}
	return faults
}

func (s NamedSets) exists(r *derive.Run, set lflow.SetName) bool {
	if s.inZones {
		return strings.HasPrefix(set.Name, "kiln_")
	}
	return s.known.Has(r, set)
}
