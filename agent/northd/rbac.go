package northd

import (
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

const chassisRole = "ovn-controller"

// chassisRights is what a chassis may write, by table.
var chassisRights = map[string]struct {
	// owner is the column that must hold the chassis's name, if any.
	owner        string
	insertDelete bool
	columns      string
}{
	"BFD":              {"chassis_name", false, "status"},
	"Chassis":          {"name", true, "encaps external_ids nb_cfg other_config transport_zones vtep_logical_switches"},
	"Chassis_Private":  {"name", true, "chassis external_ids nb_cfg nb_cfg_timestamp"},
	"Controller_Event": {"", true, "chassis event_info event_type seq_num"},
	"Encap":            {"chassis_name", true, "ip options type"},
	"FDB":              {"", true, "dp_key mac port_key timestamp"},
	"IGMP_Group":       {"chassis_name", true, "address chassis datapath ports protocol"},
	"MAC_Binding":      {"", true, "datapath ip logical_port mac timestamp"},
	"Port_Binding":     {"", false, "additional_chassis additional_encap chassis encap options up virtual_parent"},
	"Service_Monitor":  {"chassis_name", false, "status"},
}

// declareRBAC writes the role that a Southbound listener can impose on chassis.
func (n *northd) declareRBAC() {
	roles := rows.Own(n.toSB, sb.RBACRoleTable.Table, func(row sb.RBACRole) (string, bool) { return row.Name(), row.Name() == chassisRole })
	permissions := rows.Own(n.toSB, sb.RBACPermissionTable.Table, func(row sb.RBACPermission) (string, bool) { return row.TableColumn(), true })
	derive.Each(n.once, "RBAC", func(r *derive.Run, _ rows.Only, _ struct{}) {
		table, granted := sb.RBACPermissionTable, map[string]ovsdb.UUID{}
		for name, rights := range chassisRights {
			permissions.Want(r, name, table.TableColumn.Is(name), table.Authorization.Is(rights.owner),
				table.InsertDelete.Is(rights.insertDelete), table.Update.Is(strings.Fields(rights.columns)...))
			granted[name] = permissions.Ref(r, name)
		}
		roles.Want(r, chassisRole, sb.RBACRoleTable.Name.Is(chassisRole), sb.RBACRoleTable.Permissions.Is(granted))
	})
}
