package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"kiln/agent"
	"kiln/agent/chassis"
	"kiln/agent/enforcement"
	"kiln/agent/overview"
	"kiln/config"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func (r *reach) showCluster(format outputFormat, all, check bool) error {
	c := &census{reach: r}
	err := c.take(all)
	if err != nil {
		return err
	}
	c.Sort()
	now := time.Now()
	err = format.print(r.cmd.OutOrStdout(), c.Cluster, func(w io.Writer) { c.Print(w, now, all) })
	if check {
		err = errors.Join(err, c.Verdict(now))
	}
	return err
}

// A census gathers the hosts from all places that know of some: the Southbound, the objects and the Raft cluster.
type census struct {
	*reach
	overview.Cluster
	// self is zero if no kiln on this host is asked.
	self overview.Host
	// wasRefused means that the database is in reach, and has not taken a question.
	wasRefused bool
}

// onlyReports is what a worker says, as its rights let it read the others' reports and ask none of them.
const onlyReports = "whether the other hosts answer now, as only a central host may ask them. " +
	"Their lines are what they last reported, and lack some kinds of fault"

func (c *census) isOnWorker() bool { return c.self.Name != "" && !c.self.IsCentral() }

func (c *census) take(all bool) error {
	if !isRemote(c.cmd) {
		status, err := ask[agent.Status](c.cmd, agent.TopicRoute+string(chassis.TopicStatus))
		if err != nil && c.settings["sb"] == "" {
			return err
		}
		if err == nil {
			c.self = status.Summary()
			c.Add(c.self)
		}
	}
	roster := c.readRoster(all)
	var err error
	if len(roster.Zones) > 0 || c.self.Zone || slices.Contains(c.self.Roles, string(config.RoleManager)) {
		err = c.askZones(roster)
	} else {
		err = c.askCentralMode(len(roster.Nodes) > 0)
	}
	switch {
	case err == nil:
		c.AddUnheardMembers(overview.Silent, agent.SilenceDetail)
	case c.self.Name == "":
		return err
	case c.isOnWorker() && c.wasRefused:
		c.Unchecked = append(c.Unchecked, onlyReports)
	default:
		c.Faults = append(c.Faults, fmt.Sprintf("the other hosts cannot be asked (%v): see `kiln cluster status` on a central host", err))
		roster.HasHolders = false // the same database has them
		c.AddUnheardMembers(overview.Unasked, "")
		for i := range roster.Nodes {
			roster.Nodes[i].State = overview.Unasked
			roster.Nodes[i].Detail = ""
		}
	}
	c.AddNodes(slices.Concat(roster.Zones, roster.Nodes))
	if !roster.HasHolders {
		return nil
	}
	err = c.addHolders()
	if err != nil {
		c.Unchecked = append(c.Unchecked, "the certificates of hosts that have not answered: "+err.Error())
	}
	return nil
}

func (c *census) readRoster(all bool) agent.Roster {
	roster, err := c.rosterOf(all)
	if err != nil {
		c.Unchecked = append(c.Unchecked, "the Nodes: "+err.Error())
	}
	c.Unchecked = append(c.Unchecked, roster.Unchecked...)
	return roster
}

// rosterOf asks the kiln on this host if it can, as only that reaches Kubernetes.
func (c *census) rosterOf(all bool) (agent.Roster, error) {
	switch {
	case c.self.Name != "" && all:
		return ask[agent.Roster](c.cmd, agent.WholeRosterRoute)
	case c.self.Name != "":
		return ask[agent.Roster](c.cmd, agent.RosterRoute)
	}
	store, err := c.store()
	if err != nil {
		return agent.Roster{}, err
	}
	roster := agent.ReadRoster(c.ctx(), store, all)
	roster.HasHolders = true
	return roster, nil
}

func (c *census) askZones(roster agent.Roster) error {
	if roster.Refusal != "" {
		c.wasRefused = true
		return errors.New(roster.Refusal)
	}
	for _, h := range roster.Zones {
		if !c.self.Zone || h.Name != c.self.Name {
			c.Add(h)
		}
	}
	if c.settings["kubeconfig"] != "" && !isRemote(c.cmd) {
		c.Unchecked = append(c.Unchecked, "other hosts that are only managers, as Kubernetes does not list them")
		return nil
	}
	key := "sb"
	if c.settings["objects"] != "" {
		key = "objects"
	}
	store, err := c.connect(key, sb.Name, []string{sb.SBGlobalTable.Name})
	if err != nil {
		return err
	}
	// No northd makes the row in this Southbound. If another asker has just made it, that serves as well.
	hasRow := func() bool { return store.View().Data.Len(sb.SBGlobalTable.Name) > 0 }
	if !hasRow() {
		err = store.Transact(c.ctx(), ovsdb.Insert(sb.SBGlobalTable.Name, ovsdb.NewUUID()))
	}
	if err != nil && !hasRow() {
		return err
	}
	return c.askCentre(store, config.RoleManager)
}

func (c *census) askCentralMode(hasNodes bool) error {
	south, err := c.south(sb.SBGlobalTable.Name, sb.ChassisTable.Table.Name, sb.ChassisPrivateTable.Table.Name)
	if err != nil {
		return err
	}
	err = c.askChassis(south)
	if err != nil {
		return err
	}
	var needed []config.Role
	// With Kubernetes, a controller can work without the Southbound, in which it would answer.
	if hasNodes && c.settings["kubeconfig"] == "" {
		needed = append(needed, config.RoleController)
	}
	for global := range sb.SBGlobalTable.All(south.View().Data) {
		if global.Options().Get(chassis.NorthdKey) != "" {
			needed = append(needed, config.RoleNorthd)
		}
		return c.askCentre(south, needed...)
	}
	if len(c.UnheardMembers()) > 0 {
		c.AddUnheardMembers(overview.Unasked, "the central hosts can be asked only once a northd has run: see `kiln cluster status`")
	}
	return nil
}

func (c *census) askChassis(south ovsdb.Conn) error {
	var names []string
	rows := map[string]sb.Chassis{}
	for row := range sb.ChassisTable.All(south.View().Data) {
		switch {
		case ovsdb.IsTrue(row.OtherConfig().Get("is-remote")): // another cluster's
		case !chassis.RunsKiln(row):
			c.Add(overview.Host{Name: hostOf(row), Chassis: row.Name(), State: overview.Foreign})
		case row.Name() != c.self.Chassis:
			names = append(names, row.Name())
			rows[row.Name()] = row
		}
	}
	words := map[string]enforcement.LastWord{}
	for row := range sb.ChassisPrivateTable.All(south.View().Data) {
		words[row.Name()] = enforcement.LastWordInRow(row.Row)
	}
	answers, err := c.summaries(south, names)
	c.wasRefused = err != nil && south.View().Current
	for _, name := range names {
		answer := answers[name]
		h := overview.Host{
			Name: hostOf(rows[name]), Roles: []string{string(config.RoleNode)}, Version: words[name].Version, State: overview.Unasked,
		}
		switch {
		case c.wasRefused && c.isOnWorker():
			h = agent.ByLastWord(h.Name, words[name])
		case err != nil:
		case errors.Is(answer.Err, chassis.ErrSilent):
			h.State = overview.Silent
			h.Detail = agent.SilenceDetail
		case answer.Err != nil:
			h.State = overview.NotReady
			h.Detail = answer.Err.Error()
		default:
			h = answer.Value
		}
		h.Chassis = name
		c.Add(h)
	}
	return err
}

// hostOf names a chassis that does not say its own name. Open vSwitch's packages make a UUID of the system-id.
func hostOf(row sb.Chassis) string {
	name := row.Name()
	if _, err := ovsdb.ParseUUID(name); err == nil {
		name = cmp.Or(row.Hostname(), name)
	}
	return cmp.Or(row.ExternalIDs().Get(chassis.NodeKey), name)
}

// summaries asks an older kiln, which refuses to give one, for its whole status.
func (c *census) summaries(south ovsdb.Conn, names []string) (map[string]chassis.Answer[overview.Host], error) {
	answers, err := chassis.Ask[overview.Host](c.ctx(), south, chassis.TopicSummary, agent.SummaryPatience, names...)
	older := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return answers[name].Refusal == "" })
	if len(older) == 0 {
		return answers, err
	}
	statuses, err := chassis.Ask[agent.Status](c.ctx(), south, chassis.TopicStatus, agent.SummaryPatience, older...)
	for name, status := range statuses {
		answers[name] = chassis.Answer[overview.Host]{Value: status.Value.Summary(), Err: status.Err}
	}
	return answers, err
}

// askCentre hears the processes that are no chassis. Nothing lists those, so it waits a
// moment for any, and longer for the Raft members and for a writer of each role that is needed.
func (c *census) askCentre(south ovsdb.Conn, needed ...config.Role) error {
	const leastPatience = 700 * time.Millisecond
	start := time.Now()
	lacking := func() []config.Role {
		return slices.DeleteFunc(slices.Clone(needed), func(role config.Role) bool { return c.HasActive(string(role)) })
	}
	isAwaited := func(member string) bool {
		return !slices.ContainsFunc(c.Hosts, func(h overview.Host) bool { return h.Name == member && h.State == overview.Silent })
	}
	added := 0
	addNew := func(answers []agent.Status) {
		for ; added < len(answers); added++ {
			c.addCentral(answers[added].Summary())
		}
	}
	answers, err := chassis.AskCentre(c.ctx(), south, chassis.TopicStatus, agent.SummaryPatience, func(answers []agent.Status) bool {
		addNew(answers)
		return time.Since(start) > leastPatience && len(lacking()) == 0 && !slices.ContainsFunc(c.UnheardMembers(), isAwaited)
	})
	if err != nil {
		c.wasRefused = south.View().Current
		return err
	}
	addNew(answers)
	for _, role := range lacking() {
		c.Faults = append(c.Faults, fmt.Sprintf("no active %s answers, so changes take no effect: run that role on a central host", role))
	}
	return nil
}

// addCentral replaces the line of a chassis that is silent only because its role node is not ready.
func (c *census) addCentral(h overview.Host) {
	c.Hosts = slices.DeleteFunc(c.Hosts, func(other overview.Host) bool {
		return other.State == overview.Silent && other.Name == h.Name && slices.Contains(h.Roles, string(config.RoleNode))
	})
	c.Add(h)
}
