package nb

import (
	"slices"
	"testing"

	"kiln/ovsdb"
)

func TestAPortReadsAsItWasWrittenAndGoesWithItsSwitch(t *testing.T) {
	switches := LogicalSwitchTable
	ports := LogicalSwitchPortTable
	switchID := ovsdb.NewUUID()
	portID := ovsdb.NewUUID()
	data := ovsdb.Execute(ovsdb.NewSnapshot(Schema()), []ovsdb.Op{
		ovsdb.Insert(switches.Table.Name, switchID, switches.Ports.Is(portID)),
		ovsdb.Insert(ports.Table.Name, portID, ports.Name.Is("web"), ports.Addresses.Is("unknown"), ports.Enabled.Is(false)),
	}, ovsdb.Env{}).Data
	found := slices.Collect(ports.All(data))
	if len(found) != 1 {
		t.Fatalf("there are %d ports", len(found))
	}
	port := found[0]
	isEnabled, hasEnabled := port.Enabled()
	_, hasUp := port.Up()
	if port.Name() != "web" || !port.Addresses().Has("unknown") || isEnabled || !hasEnabled || hasUp {
		t.Errorf("got %s at %v, with enabled %v and up %v", port.Name(), port.Addresses().Slice(), port.Get("enabled"), port.Get("up"))
	}
	data = ovsdb.Execute(data, []ovsdb.Op{ovsdb.Delete(switches.Table.Name, switchID)}, ovsdb.Env{}).Data
	if data.Len(ports.Table.Name) != 0 {
		t.Error("the port outlives its switch")
	}
}
