package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"kiln/agent/chassis"
	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

const (
	// ObserveRoute takes an observe.Query, and gives the Report of all hosts.
	ObserveRoute = "/v1/observe"
	// observePrefix marks a request to a zone. An older kiln gives its diagnosis, which is cheaper than an audit.
	observePrefix = diagnosisPrefix + "observe-"
	// observeTopic is followed by the query.
	observeTopic    = "observe "
	observePatience = 5 * time.Second
	// An answer must fit into the room that Kubernetes has for a Node's annotations, or be no burden to the database's log.
	largestZoneAnswer, largestChassisAnswer = 96 << 10, 1 << 20
)

// ObserveTables are those of the Southbound that AskChassis needs.
var ObserveTables = []string{sb.ChassisTable.Table.Name, sb.ChassisPrivateTable.Table.Name}

// AskChassis asks the hosts of a cluster in central mode.
func AskChassis(south ovsdb.Conn) observe.Asker {
	return func(ctx context.Context, q observe.Query, hosts []string) (answers []observe.Answer, silent []observe.Silence, _ error) {
		data := south.View().Data
		names := observe.HostNames(data)
		var asked []string
		for c := range sb.ChassisTable.All(data) {
			isMeant := len(hosts) == 0 || slices.Contains(hosts, c.Name()) || slices.Contains(hosts, names[c.Name()])
			switch {
			case !isMeant, ovsdb.IsTrue(c.OtherConfig().Get("is-remote")):
			case chassis.RunsKiln(c):
				asked = append(asked, c.Name())
			default:
				silent = append(silent, observe.Silence{Host: names[c.Name()], Cause: "it does not run kiln, and records nothing"})
			}
		}
		if len(asked)+len(silent) == 0 && len(hosts) > 0 {
			return nil, nil, fmt.Errorf("there is no host %.80q: see `kiln chassis list`", hosts[0])
		}
		question, _ := json.Marshal(q)
		replies, err := chassis.Ask[observe.Answer](ctx, south, chassis.Topic(observeTopic+string(question)), observePatience, asked...)
		for name, reply := range replies {
			if reply.Err != nil {
				silent = append(silent, observe.Silence{Host: names[name], Cause: fmt.Sprintf("%.100v", reply.Err)})
				continue
			}
			reply.Value.Host.Name = names[name]
			answers = append(answers, reply.Value)
		}
		return answers, silent, err
	}
}

// HasZones reports whether a store's hosts are to be asked by AskZones.
func HasZones(store objects.Store) bool { return store != nil && len(zonesIn(store.View())) > 0 }

// AskZones asks the hosts of a cluster with zones, through their Nodes.
func AskZones(store objects.Store) observe.Asker {
	return func(ctx context.Context, q observe.Query, hosts []string) (answers []observe.Answer, silent []observe.Silence, _ error) {
		zones := slices.DeleteFunc(zonesIn(store.View()), func(n *objects.Node) bool {
			return n.Annotations[objects.AnnotationChassis] == "" || len(hosts) > 0 && !slices.Contains(hosts, n.Name)
		})
		if len(zones) == 0 && len(hosts) > 0 {
			return nil, nil, fmt.Errorf("there is no zone %.80q", hosts[0])
		}
		question, _ := json.Marshal(q)
		for batch := range slices.Chunk(zones, mostZonesAsked) {
			replies, err := askZones(ctx, store, batch, observePrefix+string(question), zonePatience)
			if err != nil {
				return nil, nil, err
			}
			for _, n := range batch {
				answer, err := observedIn(replies[n.Name])
				if err != nil {
					silent = append(silent, observe.Silence{Host: n.Name, Cause: err.Error()})
					continue
				}
				answer.Host.Name = n.Name
				answers = append(answers, answer)
			}
		}
		return answers, silent, nil
	}
}

func observedIn(reply audit) (observe.Answer, error) {
	switch {
	case reply.Request == "":
		return observe.Answer{}, chassis.ErrSilent
	case reply.Observed == "":
		return observe.Answer{}, errors.New("it runs an older kiln")
	}
	answer := chassis.Unpack[observe.Answer](reply.Observed)
	return answer.Value, answer.Err
}

// answerQuery takes JSON, which other text may follow. It leaves out the oldest records until the answer fits.
func (a *agent) answerQuery(ctx context.Context, text string, largest int) (observe.Answer, error) {
	var q observe.Query
	err := json.NewDecoder(strings.NewReader(text)).Decode(&q)
	if err != nil {
		return observe.Answer{}, fmt.Errorf("the query cannot be read: %w", err)
	}
	answer, err := a.ownRecords(ctx, q)
	for err == nil && len(chassis.Pack(answer, nil)) > largest {
		if len(answer.Records) == 0 {
			return observe.Answer{}, errors.New("its answer is too large: narrow it with --rule")
		}
		var omitted int
		answer.Records, omitted = observe.Newest(answer.Records, len(answer.Records)*2/3)
		answer.Omitted += omitted
	}
	return answer, err
}

func (a *agent) ownRecords(ctx context.Context, q observe.Query) (observe.Answer, error) {
	if a.node == nil {
		return observe.Answer{}, errNoNode
	}
	return a.node.recorder.Answer(ctx, q), nil
}

// observe is an observe.Gatherer.
func (a *agent) observe(ctx context.Context, q observe.Query) (observe.Report, error) {
	report, err := a.observeWhatItMay(ctx, q)
	if err != nil || !report.NeedsRules(q) {
		return report, err
	}
	var north *ovsdb.Snapshot
	if a.nb != nil {
		conn := a.nb(ovsdb.Subscription{Database: nb.Name, Tables: observe.RuleTables})
		defer conn.Close()
		_ = awaitLoad(ctx, conn) // without it, fewer rules have names
		north = conn.View().Data
	}
	report.Complete(q, north, a.view())
	return report, nil
}

func awaitLoad(ctx context.Context, conn ovsdb.Conn) error {
	const poll = 10 * time.Millisecond
	for giveUp := time.Now().Add(observePatience); !conn.View().Current; {
		if time.Now().After(giveUp) || !wait.Pause(ctx, poll) {
			return errors.New(cmp.Or(conn.View().Reason, "it does not answer"))
		}
	}
	return nil
}

// observeWhatItMay gives the host's own records if it may not ask the others, and says so.
func (a *agent) observeWhatItMay(ctx context.Context, q observe.Query) (observe.Report, error) {
	report, refusal := a.observeAll(ctx, q)
	if refusal == nil || a.node == nil || ctx.Err() != nil || q.Host != "" && q.Host != a.Name {
		return report, refusal
	}
	itself := func(ctx context.Context, q observe.Query, _ []string) ([]observe.Answer, []observe.Silence, error) {
		answer, err := a.ownRecords(ctx, q)
		return []observe.Answer{answer}, nil, err
	}
	report, err := observe.Asker(itself).Gather(ctx, q)
	if q.Host == "" {
		report.Silent = []observe.Silence{{Host: "the other hosts", Cause: refusal.Error()}}
	}
	return report, err
}

func (a *agent) observeAll(ctx context.Context, q observe.Query) (observe.Report, error) {
	store := a.store()
	if HasZones(store) {
		return AskZones(store).Gather(ctx, q)
	}
	if a.sb == nil {
		return observe.Report{}, errors.New("this kiln has no setting sb, by which to ask: run this on a central host, or give --sb")
	}
	south := a.sb(ovsdb.Subscription{Database: sb.Name, Tables: ObserveTables})
	defer south.Close()
	err := awaitLoad(ctx, south)
	if err != nil {
		return observe.Report{}, fmt.Errorf("the Southbound is out of reach: %w", err)
	}
	return AskChassis(south).Gather(ctx, q)
}

func (a *agent) serveObserve(w http.ResponseWriter, r *http.Request) {
	const largestQuery = 64 << 10
	var q observe.Query
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, largestQuery)).Decode(&q)
	if err != nil {
		http.Error(w, "the query cannot be read: "+err.Error(), http.StatusBadRequest)
		return
	}
	report, err := a.observe(r.Context(), q)
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	_ = json.NewEncoder(w).Encode(report)
}
