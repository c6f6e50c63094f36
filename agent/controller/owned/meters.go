package owned

import (
	"fmt"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/ovsdb/nb"
)

// Meters writes those that limit the logs of ACLs.
type Meters struct {
	rows  *rows.Owned[string]
	bands ByContent
}

func newMeters(sink *rows.Sink) *Meters {
	return &Meters{rows: ByName(sink, nb.MeterTable.Table.Name), bands: OwnByContent(sink, nb.MeterBandTable.Name)}
}

// Add returns the name of an object's meter for so many packets a second. All that name it share those on each host.
func (m *Meters) Add(r *derive.Run, owner objects.Key, rate int) string {
	t, bands := nb.MeterTable, nb.MeterBandTable
	name := fmt.Sprint(NameFor("kiln_log_", PathOf(owner)), "_", rate)
	band := m.bands.Want(r, owner, bands.Action.Is(nb.MeterBandActionDrop), bands.Rate.Is(int64(rate)), bands.BurstSize.Is(int64(rate)))
	m.rows.Want(r, name, t.Name.Is(name), t.Unit.Is(nb.MeterUnitPktps), t.Bands.Is(band), ExternalIDs.Is(By(owner)))
	return name
}
