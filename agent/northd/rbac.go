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
	"Learned_Route":    {"", true, "datapath external_ids ip_prefix logical_port nexthop"},
	"MAC_Binding":      {"", true, "datapath ip logical_port mac timestamp"},
	"Port_Binding":     {"", false, "additional_chassis additional_encap chassis encap options up virtual_parent"},
	"Service_Monitor":  {"chassis_name", false, "status"},
}

// declareRBAC writes the role that a Southbound listener can impose on chassis. Other roles,
// their permissions, and what an operator grants a chassis on further tables all stay.
func (n *northd) declareRBAC() {
	role, table := sb.RBACRoleTable, sb.RBACPermissionTable
	roles := rows.Own(n.toSB, role.Table, func(row sb.RBACRole) (string, bool) { return row.Name(), row.Name() == chassisRole })
	grants := rows.OwnKeys(n.toSB, role.Table, role.Permissions, func(*ovsdb.Snapshot, sb.RBACRole, string) bool { return false })
	own := rows.Own(n.toSB, table.Table, func(row sb.RBACPermission) (string, bool) { return row.TableColumn(), row.UUID().IsDerived() })
	adopted := rows.OwnColumns(n.toSB, table.Table)
	present := rows.ReadEntries(n.sb, role.Table, role.Permissions)
	users := derive.NewIndex(present, func(_ derive.Pair[ovsdb.UUID, string], id ovsdb.UUID) (ovsdb.UUID, bool) { return id, true })
	derive.Each(n.once, "RBAC", func(r *derive.Run, _ rows.Only, _ struct{}) {
		roles.Want(r, chassisRole, role.Name.Is(chassisRole))
		roleID := roles.Ref(r, chassisRole)
		for name, rights := range chassisRights {
			columns := []ovsdb.Field{
				table.TableColumn.Is(name), table.Authorization.Is(rights.owner),
				table.InsertDelete.Is(rights.insertDelete), table.Update.Is(strings.Fields(rights.columns)...),
			}
			// A row that ovn-northd left is taken over, unless another role has it too.
			id, isGranted := present.Get(r, derive.Pair[ovsdb.UUID, string]{Left: roleID, Right: name})
			if isGranted && !id.IsDerived() && users.Count(r, id) == 1 {
				adopted.Want(r, id, columns...)
				continue
			}
			own.Want(r, name, columns...)
			grants.Set(r, roleID, name, own.Ref(r, name))
		}
	})
}
