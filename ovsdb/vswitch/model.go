package vswitch

import (
	"maps"
	"slices"

	"github.com/ovn-org/libovsdb/client"
	"github.com/ovn-org/libovsdb/model"
)

const (
	databaseName   = "Open_vSwitch"
	hostTable      = "Open_vSwitch"
	bridgeTable    = "Bridge"
	portTable      = "Port"
	interfaceTable = "Interface"
)

// The models hold only columns that every supported Open vSwitch has. Those
// that can be numerous or large clone themselves, as libovsdb would otherwise
// copy them through JSON.

type hostRow struct {
	UUID           string            `ovsdb:"_uuid"`
	Bridges        []string          `ovsdb:"bridges"`
	ExternalIDs    map[string]string `ovsdb:"external_ids"`
	OtherConfig    map[string]string `ovsdb:"other_config"`
	DatapathTypes  []string          `ovsdb:"datapath_types"`
	InterfaceTypes []string          `ovsdb:"iface_types"`
	Version        *string           `ovsdb:"ovs_version"`
}

type bridgeRow struct {
	UUID         string            `ovsdb:"_uuid"`
	Name         string            `ovsdb:"name"`
	Ports        []string          `ovsdb:"ports"`
	DatapathType string            `ovsdb:"datapath_type"`
	FailMode     *string           `ovsdb:"fail_mode"`
	OtherConfig  map[string]string `ovsdb:"other_config"`
	ExternalIDs  map[string]string `ovsdb:"external_ids"`
}

type portRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	Interfaces  []string          `ovsdb:"interfaces"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type interfaceRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	Type        string            `ovsdb:"type"`
	OFPort      *int              `ovsdb:"ofport"`
	MTU         *int              `ovsdb:"mtu_request"`
	Error       *string           `ovsdb:"error"`
	Options     map[string]string `ovsdb:"options"`
	BFD         map[string]string `ovsdb:"bfd"`
	BFDStatus   map[string]string `ovsdb:"bfd_status"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

func databaseModel() (model.ClientDBModel, error) {
	return model.NewClientDBModel(databaseName, map[string]model.Model{
		hostTable: &hostRow{}, bridgeTable: &bridgeRow{}, portTable: &portRow{}, interfaceTable: &interfaceRow{},
	})
}

// monitoredTables names the columns, since libovsdb's default of all of them
// would bring every statistics update.
func monitoredTables() []client.TableMonitor {
	return []client.TableMonitor{
		{Table: hostTable, Fields: []string{"bridges", "external_ids", "other_config", "datapath_types", "iface_types"}},
		{Table: bridgeTable, Fields: []string{"name", "ports", "datapath_type", "fail_mode", "other_config", "external_ids"}},
		{Table: portTable, Fields: []string{"name", "interfaces", "external_ids"}},
		{
			Table: interfaceTable, Fields: []string{
				"name", "type", "ofport", "mtu_request", "error", "options", "bfd", "bfd_status", "external_ids",
			},
		},
	}
}

func (b *bridgeRow) CloneModel() model.Model {
	c := *b
	c.Ports = slices.Clone(b.Ports)
	c.FailMode = clonePointer(b.FailMode)
	c.OtherConfig = maps.Clone(b.OtherConfig)
	c.ExternalIDs = maps.Clone(b.ExternalIDs)
	return &c
}

func (b *bridgeRow) CloneModelInto(into model.Model) {
	*into.(*bridgeRow) = *b.CloneModel().(*bridgeRow)
}

func (p *portRow) CloneModel() model.Model {
	c := *p
	c.Interfaces = slices.Clone(p.Interfaces)
	c.ExternalIDs = maps.Clone(p.ExternalIDs)
	return &c
}

func (p *portRow) CloneModelInto(into model.Model) {
	*into.(*portRow) = *p.CloneModel().(*portRow)
}

func (i *interfaceRow) CloneModel() model.Model {
	c := *i
	c.OFPort = clonePointer(i.OFPort)
	c.Error = clonePointer(i.Error)
	c.BFD = maps.Clone(i.BFD)
	c.BFDStatus = maps.Clone(i.BFDStatus)
	c.Options = maps.Clone(i.Options)
	c.ExternalIDs = maps.Clone(i.ExternalIDs)
	return &c
}

func (i *interfaceRow) CloneModelInto(into model.Model) {
	*into.(*interfaceRow) = *i.CloneModel().(*interfaceRow)
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
