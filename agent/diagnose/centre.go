package diagnose

import (
	"context"
	"slices"
	"time"

	"kiln/agent/chassis"
	"kiln/config"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// Nothing lists the processes that are no chassis. So they all get the first time to answer, and those that must exist the second.
const leastCentrePatience, centrePatience = 700 * time.Millisecond, 4 * time.Second

// askCentre adds the reports of the processes that are no chassis. It returns whether they could be asked.
func (r *Report) askCentre(ctx context.Context, south ovsdb.Conn, isEnough func(Report) bool) bool {
	start := time.Now()
	answers, err := chassis.AskCentre(ctx, south, chassis.TopicDiagnosis, centrePatience, func(answers []Report) bool {
		heard := Report{Roles: r.Roles, Members: r.Members, HasObjects: r.HasObjects}
		for _, answer := range answers {
			heard.takeRoles(answer)
		}
		return time.Since(start) > leastCentrePatience && isEnough(heard) && len(heard.unheardMembers()) == 0
	})
	if err != nil {
		r.Unchecked = append(r.Unchecked, err.Error())
		return false
	}
	for _, answer := range answers {
		r.Include(answer)
	}
	if unheard := r.unheardMembers(); len(unheard) > 0 {
		r.Unchecked = append(r.Unchecked, "the roles of the members that do not answer: "+chassis.Some(unheard))
	}
	return true
}

func (r *Report) unheardMembers() []string {
	return slices.DeleteFunc(slices.Clone(r.Members), func(name string) bool {
		return slices.ContainsFunc(r.Roles, func(role Role) bool { return role.Host == name && role.Name == config.RoleDB })
	})
}

func (r *Report) hasActive(name config.Role) bool {
	return slices.ContainsFunc(r.Roles, func(role Role) bool { return role.Name == name && role.Active })
}

// examineCentre is for central mode. A northd that follows a change and does not answer is stock's.
func (r *Report) examineCentre(ctx context.Context, south ovsdb.Conn) {
	lacksController := func(heard Report) bool { return heard.HasObjects && !heard.hasActive(config.RoleController) }
	wasAsked := r.askCentre(ctx, south, func(heard Report) bool { return heard.hasActive(config.RoleNorthd) && !lacksController(heard) })
	if wasAsked && lacksController(*r) && globalExists(south) {
		r.add(Finding{
			Check: Readiness, Where: "the controller", Cause: "no active one answers, so objects take no effect",
			Remedy: "run the role controller on a central host, and give it sb if that has no role db",
		})
	}
}

func globalExists(south ovsdb.Conn) bool {
	return south.View().Data.Len(sb.SBGlobalTable.Name) > 0
}

// Manager adds the reports of the hosts that keep the zones' embedded store, and of their managers.
func (r *Report) Manager(ctx context.Context, store ovsdb.Conn) {
	// No northd makes the row in this Southbound.
	if !globalExists(store) {
		err := store.Transact(ctx, ovsdb.Insert(sb.SBGlobalTable.Name, ovsdb.NewUUID()))
		if err != nil && !globalExists(store) {
			r.Unchecked = append(r.Unchecked, "the manager, which only a central host can ask")
			return
		}
	}
	wasAsked := r.askCentre(ctx, store, func(heard Report) bool { return heard.hasActive(config.RoleManager) })
	if wasAsked && !r.hasActive(config.RoleManager) {
		r.add(Finding{
			Check: Readiness, Where: "the manager", Cause: "no active one answers, so new Nodes, Subnets and blocks wait",
			Remedy: "run the role manager on a central host",
		})
	}
}
