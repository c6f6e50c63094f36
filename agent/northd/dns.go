package northd

import (
	"strconv"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

const dnsPort = 53

func (n *northd) declareDNS() {
	n.claimColumns("Logical_Switch", "dns_records")
	n.claimColumns("DNS", "records")
	n.claimOptions("DNS", "ovn-owned")
	table := sb.DNSTable
	copies := rows.OwnByID(n.toSB, table.Table)
	sets := rows.Read(n.nb, nb.DNSTable.Table)
	used := derive.NewCollector[ovsdb.UUID, ovsdb.UUID](n.engine, "DNS in use")
	filled := derive.Where(sets, "DNS with records", func(row nb.DNS) bool { return row.Records().Len() > 0 })
	switches := derive.NewSet[ovsdb.UUID](n.engine, "switch with DNS")
	derive.Each(rows.ReadMembers(n.nb, nb.LogicalSwitchTable.Table, nb.LogicalSwitchTable.DNSRecords), "DNS on a switch",
		func(r *derive.Run, m link, _ struct{}) {
			if d, ok := n.bound.Get(r, m.Left); ok {
				used.Emit(r, m.Right, d.binding)
				if filled.Has(r, m.Right) {
					switches.Add(r, m.Left)
				}
			}
		})
	lists := derive.Merge(used, func(_ ovsdb.UUID, datapaths []ovsdb.UUID) ([]ovsdb.UUID, error) { return datapaths, nil })
	derive.Each(lists, "DNS", func(r *derive.Run, id ovsdb.UUID, datapaths []ovsdb.UUID) {
		row := sets.OrZero(r, id)
		options := map[string]string{"ovn-owned": strconv.FormatBool(ovsdb.IsTrue(row.Options().Get("ovn-owned")))}
		copies.Want(r, id, table.Datapaths.Is(datapaths...), table.Records.Is(row.Records().Clone()), table.Options.Is(options))
	})
	n.onSome(derive.Distinct(switches), "DNS", func(f flowSet) {
		query := lflow.UDPDst.Is(dnsPort)
		f.limited("dns").add(pipeline.SwitchInServices, 90, query, lflow.DNSLookup(pipeline.Answered), lflow.Next)
		for _, family := range families {
			f.add(pipeline.SwitchInServiceResponse, 90, lflow.And(family.IsIP(), query, pipeline.Answered), sendBack(
				lflow.Swap(lflow.EthDst, lflow.EthSrc), lflow.Swap(family.Src(), family.Dst()), lflow.Swap(lflow.UDPDst, lflow.UDPSrc))...)
		}
	})
}
