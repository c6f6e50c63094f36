package northd

import (
	"kiln/agent/derive"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// takeLabel passes over that of an ACL which records no connection: Neutron labels its drops too.
func (a *acl) takeLabel(r *derive.Run, row nb.ACL) {
	if a.action != nb.ACLActionAllow && a.action != nb.ACLActionAllowRelated {
		return
	}
	a.label = uint64(row.Label())
	a.logsAnswers = row.Log() && ovsdb.IsTrue(row.Options().Get("log-related"))
	if a.logsAnswers && a.label == 0 {
		r.Notice("options:log-related is without effect unless it has a label")
	}
}

// addLabel returns the actions by which a packet that the ACL allows takes its label.
func (a acl) addLabel(f flowSet) lflow.Actions {
	if a.label == 0 {
		return nil
	}
	if a.logsAnswers {
		back := egressACLs
		if a.side.port == lflow.Outport {
			back = ingressACLs
		}
		f.add(back.phases[0].eval, fixedPriority, lflow.And(answers, lflow.CTBlocked.Is(false), lflow.CTACLLabel.Is(a.label)),
			&a.log, lflow.Set(pipeline.Verdict, allowed), lflow.Next)
	}
	return lflow.Actions{lflow.Set(pipeline.Labelled, true), lflow.Set(pipeline.Label, a.label)}
}

// declareLabels also labels a connection that is older than its ACL's label.
func (n *northd) declareLabels(switches *datapathSet) {
	n.onSome(switches, "labels", func(f flowSet) {
		commit := lflow.CTCommit(lflow.Set(lflow.CTBlocked, false), lflow.Move(lflow.CTACLLabel, pipeline.Label))
		for _, s := range sides {
			f.add(s.commit, 105, lflow.And(lflow.CTNew, pipeline.Labelled), commit, lflow.Next)
			f.add(s.commit, 105, lflow.And(lflow.CTEstablished, pipeline.Labelled), commit, lflow.Next)
		}
	})
}
