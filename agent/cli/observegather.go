package cli

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"

	json "github.com/go-json-experiment/json/v1"

	"kiln/agent"
	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/ovsdb"
)

// gatherer returns what asks all hosts for their records. That may be called many times, and at once, until the reach is closed.
func (r *reach) gatherer() (observe.Gatherer, error) {
	if !isRemote(r.cmd) {
		_, isAbsent := ask[agent.Endpoints](r.cmd, agent.EndpointsRoute)
		if isAbsent == nil || r.settings["sb"] == "" {
			return r.gatherByProcess, nil
		}
	}
	if r.mayBeStoreOfZones() {
		store, err := r.store()
		if err == nil && agent.HasZones(store) {
			return r.completing(agent.AskZones(store), store.View), nil
		}
	}
	south, err := r.south(agent.ObserveTables...)
	if err != nil {
		return nil, err
	}
	return r.completing(agent.AskChassis(south), func() objects.View { return objects.View{} }), nil
}

// completing opens the Northbound only once a report needs it.
func (r *reach) completing(ask observe.Asker, view func() objects.View) observe.Gatherer {
	north := sync.OnceValues(func() (ovsdb.Conn, error) { return r.north(observe.RuleTables...) })
	return func(ctx context.Context, q observe.Query) (observe.Report, error) {
		report, err := ask.Gather(ctx, q)
		if err != nil || !report.NeedsRules(q) {
			return report, err
		}
		var rules *ovsdb.Snapshot
		conn, err := north() // without it, fewer rules have names
		if err == nil {
			rules = conn.View().Data
		}
		report.Complete(q, rules, view())
		return report, nil
	}
}

func (r *reach) gatherByProcess(ctx context.Context, q observe.Query) (report observe.Report, err error) {
	p, err := process(r.cmd)
	if err != nil {
		return report, err
	}
	question, err := json.Marshal(q)
	if err != nil {
		return report, err
	}
	err = p.Exchange(ctx, http.MethodPost, agent.ObserveRoute, bytes.NewReader(question), func(body io.Reader) error {
		return json.NewDecoder(body).Decode(&report)
	})
	return report, err
}

// observe asks all hosts once.
func (r *reach) observe(q observe.Query) (observe.Report, error) {
	gather, err := r.gatherer()
	if err != nil {
		return observe.Report{}, err
	}
	return gather(r.ctx(), q)
}
