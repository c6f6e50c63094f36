package cli

import (
	"bytes"
	"context"
	"io"
	"net/http"

	json "github.com/go-json-experiment/json/v1"

	"kiln/agent"
	"kiln/agent/observe"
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
			return agent.AskZones(store).Gather, nil
		}
	}
	south, err := r.south(agent.ObserveTables...)
	if err != nil {
		return nil, err
	}
	return agent.AskChassis(south).Gather, nil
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
