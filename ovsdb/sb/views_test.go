package sb

import (
	"slices"
	"testing"

	"kiln/ovsdb"
)

func TestATunnelKeyIsUniqueAndFitsIntoGeneve(t *testing.T) {
	datapaths := DatapathBindingTable
	data := ovsdb.NewSnapshot(Schema())
	for _, key := range []int64{0, 1, 1, 1<<24 - 1, 1 << 24} {
		insert := ovsdb.Insert(datapaths.Name, ovsdb.NewUUID(), datapaths.TunnelKey.Is(key))
		outcome := ovsdb.Execute(data, []ovsdb.Op{insert}, ovsdb.Env{})
		if outcome.Err == nil {
			data = outcome.Data
		}
	}
	var taken []int64
	for datapath := range datapaths.All(data) {
		taken = append(taken, datapath.TunnelKey())
	}
	slices.Sort(taken)
	if !slices.Equal(taken, []int64{1, 1<<24 - 1}) {
		t.Errorf("the keys %v are taken", taken)
	}
}
