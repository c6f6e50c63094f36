package main

import "kiln/agent/northd"

func writeNorthbound(p *page) {
	var whole, missing []string
	var others []northd.TableSupport
	for _, t := range northd.Support() {
		switch {
		case t.IsWhole:
			whole = append(whole, t.Name)
		case t.IsMissing:
			missing = append(missing, t.Name)
		default:
			others = append(others, t)
		}
	}
	p.block("# What works of OVN's Northbound")
	p.block("Whatever does not work has no effect, and `kiln status` names each row that uses it.\n" +
		"[Compatibility](../compatibility.md) has the limits of what works, kiln's own options, and where kiln differs from OVN.")
	p.block("## Tables that work whole")
	p.block("%s.", code(whole...))
	p.block("Of `Connection` and `SSL`, the database follows [only some columns](../database.md#listeners-and-ovs-appctl), " +
		"and accepts the rest.")
	p.block("## Tables that do not work")
	p.block("%s.", code(missing...))
	p.block("## The other tables")
	p.block("Every column works unless it is listed here. Options are the keys of `options` and `other_config`, " +
		"and one that is not listed does not work.")
	p.table("table", "columns that do not work", "options that work, or that kiln does not need")
	for _, t := range others {
		p.row(code(t.Name), code(t.Lacking...), code(t.Options...))
	}
}
