package vswitch

// mirror holds the rows by UUID and joins them. Rows may arrive in any order;
// an interface shows once its port and bridge are known too.
type mirror struct {
	host       *hostRow
	bridges    map[string]*bridgeRow
	ports      map[string]*portRow
	interfaces map[string]*interfaceRow

	bridgeOf map[string]string // port UUID to bridge UUID
	portOf   map[string]string // interface UUID to port UUID

	joined   map[string]joinedInterface // by name
	onChange func(name string)
}

type joinedInterface struct {
	Interface
	uuid, portUUID, bridgeUUID string
}

func newMirror(onChange func(name string)) *mirror {
	return &mirror{
		bridges:    map[string]*bridgeRow{},
		ports:      map[string]*portRow{},
		interfaces: map[string]*interfaceRow{},
		bridgeOf:   map[string]string{},
		portOf:     map[string]string{},
		joined:     map[string]joinedInterface{},
		onChange:   onChange,
	}
}

func (m *mirror) hostValue() Host {
	if m.host == nil {
		return Host{}
	}
	h := Host{
		ExternalIDs: m.host.ExternalIDs, OtherConfig: m.host.OtherConfig, DatapathTypes: m.host.DatapathTypes,
		InterfaceTypes: m.host.InterfaceTypes,
	}
	if m.host.Version != nil {
		h.Version = *m.host.Version
	}
	return h
}

func (m *mirror) bridge(name string) *bridgeRow {
	for _, b := range m.bridges {
		if b.Name == name {
			return b
		}
	}
	return nil
}

// setHost and its siblings take nil for a row that is gone.
func (m *mirror) setHost(uuid string, row *hostRow) {
	if row != nil || m.host != nil && m.host.UUID == uuid {
		m.host = row
	}
}

func (m *mirror) setBridge(uuid string, row *bridgeRow) {
	var before, after []string
	if old := m.bridges[uuid]; old != nil {
		before = old.Ports
	}
	delete(m.bridges, uuid)
	if row != nil {
		m.bridges[uuid], after = row, row.Ports
	}
	for _, port := range relink(m.bridgeOf, uuid, before, after) {
		m.joinPort(port)
	}
}

func (m *mirror) setPort(uuid string, row *portRow) {
	var before, after []string
	if old := m.ports[uuid]; old != nil {
		before = old.Interfaces
	}
	delete(m.ports, uuid)
	if row != nil {
		m.ports[uuid], after = row, row.Interfaces
	}
	for _, iface := range relink(m.portOf, uuid, before, after) {
		m.join(iface)
	}
	m.joinPort(uuid)
}

func (m *mirror) setInterface(uuid string, row *interfaceRow) {
	if row != nil {
		m.interfaces[uuid] = row
		m.join(uuid)
	} else if old := m.interfaces[uuid]; old != nil {
		delete(m.interfaces, uuid)
		m.hide(old)
	}
}

// relink records that parent's children were before and are after, and returns
// those that came or went.
func relink(parentOf map[string]string, parent string, before, after []string) (moved []string) {
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		before, after = before[1:], after[1:]
	}
	staying := make(map[string]bool, len(after))
	for _, child := range after {
		staying[child] = true
		if parentOf[child] != parent {
			parentOf[child] = parent
			moved = append(moved, child)
		}
	}
	for _, child := range before {
		if !staying[child] && parentOf[child] == parent {
			delete(parentOf, child)
			moved = append(moved, child)
		}
	}
	return moved
}

func (m *mirror) joinPort(uuid string) {
	if port := m.ports[uuid]; port != nil {
		for _, iface := range port.Interfaces {
			m.join(iface)
		}
	}
}

func (m *mirror) join(uuid string) {
	row := m.interfaces[uuid]
	if row == nil {
		return
	}
	port := m.ports[m.portOf[uuid]]
	bridge := m.bridges[m.bridgeOf[m.portOf[uuid]]]
	if port == nil || bridge == nil {
		m.hide(row)
		return
	}
	iface := Interface{
		Name: row.Name, Port: port.Name, Bridge: bridge.Name, Type: row.Type,
		OFPort: uint32(max(valueOf(row.OFPort), 0)), Error: valueOf(row.Error), MTU: valueOf(row.MTU),
		BFD: row.BFD, BFDUp: row.BFD["enable"] == "true" && row.BFDStatus["state"] == "up",
		Options: row.Options, ExternalIDs: row.ExternalIDs, PortExternalIDs: port.ExternalIDs,
	}
	if !m.joined[row.Name].Equal(iface) {
		m.onChange(row.Name)
	}
	m.joined[row.Name] = joinedInterface{Interface: iface, uuid: uuid, portUUID: port.UUID, bridgeUUID: bridge.UUID}
}

// hide leaves alone a row that has taken over the name.
func (m *mirror) hide(row *interfaceRow) {
	if m.joined[row.Name].uuid == row.UUID {
		delete(m.joined, row.Name)
		m.onChange(row.Name)
	}
}
