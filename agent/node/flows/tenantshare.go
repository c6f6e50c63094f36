package flows

import (
	"strings"

	"kiln/agent/objects"
	"kiln/ovsdb"
)

// tenantOf returns the namespace or Neutron's project that a port belongs to, or nothing.
func tenantOf(ids ovsdb.Map[string, string]) string {
	if project := ids.Get("neutron:project_id"); project != "" {
		return "the project " + project
	}
	if owner := strings.Split(ids.Get(objects.OwnerKey), "/"); len(owner) > 2 {
		return "the namespace " + owner[1]
	}
	return ""
}
