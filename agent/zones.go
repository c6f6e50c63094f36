package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"slices"
	"strings"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/controller"
	"kiln/agent/derive/rows"
	"kiln/agent/diagnose"
	"kiln/agent/northd"
	"kiln/agent/objects"
	"kiln/agent/overview"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

const (
	auditPoll, auditPatience = 250 * time.Millisecond, 30 * time.Second
	mostDifferences          = 20
)

// An audit is a zone's answer. Zones share no database, so question and answer are annotations of its Node.
type audit struct {
	Request     string   `json:"request"`
	Differences []string `json:"differences,omitempty"`
	Failure     string   `json:"failure,omitempty"`
	// Diagnosis answers a request that has diagnosisPrefix.
	Diagnosis *diagnose.Report `json:"diagnosis,omitempty"`
	// Summary answers one that has summaryPrefix.
	Summary *overview.Host `json:"summary,omitempty"`
	// Observed answers one that has observePrefix, packed.
	Observed string `json:"observed,omitempty"`
}

// answerAudits runs until ctx ends.
func (a *agent) answerAudits(ctx context.Context, cfg controller.Config) error {
	for wait.Pause(ctx, auditPoll) {
		own := cfg.Objects.View().Node(a.Name)
		if own == nil {
			continue
		}
		var answer audit
		_ = json.Unmarshal([]byte(own.Annotations[objects.AnnotationAudit]), &answer)
		if request := own.Annotations[objects.AnnotationAuditRequest]; request != "" && request != answer.Request {
			text, _ := json.Marshal(a.audit(ctx, cfg, request))
			patching, cancel := context.WithTimeout(ctx, auditPatience)
			// If it fails, the next round tries again.
			_ = cfg.Objects.Patch(patching,
				objects.Patch{Key: own.Key(), UID: own.UID, Annotations: map[string]string{objects.AnnotationAudit: string(text)}})
			cancel()
		}
	}
	return nil
}

// audit reports only what lasts, as a change may be on its way through the tiers.
func (a *agent) audit(ctx context.Context, cfg controller.Config, request string) audit {
	if query, isQuery := strings.CutPrefix(request, observePrefix); isQuery {
		return audit{Request: request, Observed: chassis.Pack(a.answerQuery(ctx, query, largestZoneAnswer))}
	}
	if strings.HasPrefix(request, summaryPrefix) {
		return audit{Request: request, Summary: new(a.status().Summary())}
	}
	if strings.HasPrefix(request, diagnosisPrefix) {
		report := a.diagnose(ctx)
		report.Shorten(mostZoneFindings, a.Name)
		return audit{Request: request, Diagnosis: &report}
	}
	const looks = 3
	lasting, err := a.compare(ctx, cfg)
	for look := 1; look < looks && err == nil && len(lasting) > 0 && wait.Pause(ctx, auditPoll); look++ {
		var now []string
		now, err = a.compare(ctx, cfg)
		slices.Sort(now)
		lasting = slices.DeleteFunc(lasting, func(d string) bool { _, still := slices.BinarySearch(now, d); return !still })
	}
	if err != nil {
		return audit{Request: request, Failure: err.Error()}
	} else if len(lasting) > mostDifferences {
		lasting = append(lasting[:mostDifferences], fmt.Sprint("and ", len(lasting)-mostDifferences, " more"))
	}
	return audit{Request: request, Differences: lasting}
}

func (a *agent) compare(ctx context.Context, cfg controller.Config) (found []string, err error) {
	northConn := a.nb(ovsdb.Subscription{Database: nb.Name})
	southConn := a.sb(ovsdb.Subscription{Database: sb.Name})
	defer northConn.Close()
	defer southConn.Close()
	north, south, from := northConn.View(), southConn.View(), cfg.Objects.View()
	if !north.Current || !south.Current || !from.Current {
		return nil, errors.New(cmp.Or(north.Reason, south.Reason, from.Reason))
	}
	for _, d := range slices.Concat(controller.Audit(cfg, north.Data, south.Data, from.Objects), northd.Audit(north.Data, south.Data)) {
		found = append(found, describeDifference(d))
	}
	flows, err := a.node.inspector.Differences(ctx)
	return append(found, flows...), err
}

func describeDifference(d rows.Difference) string {
	text := fmt.Sprintf("%s %v %.200q: %s", d.Table, d.Row, d.Name, d.What)
	if feature := cmp.Or(strings.Replace(d.IDs.Get(objects.OwnerKey), "/", " ", 1), d.IDs.Get("stage-name")); feature != "" {
		return feature + ": " + text
	}
	return text
}

func zonesIn(view objects.View) []*objects.Node {
	return slices.DeleteFunc(objects.ListOf[*objects.Node](view, objects.KindNode), func(n *objects.Node) bool {
		return n.Status.Zone.ID == 0
	})
}

// askZones returns the answers that come in time, and clears the annotations again.
func askZones(ctx context.Context, store objects.Store, zones []*objects.Node, prefix string, patience time.Duration,
) (map[string]audit, error) {
	annotate := func(ctx context.Context, zones []*objects.Node, request string) error {
		var patches []objects.Patch
		for _, n := range zones {
			notes := map[string]string{objects.AnnotationAuditRequest: request, objects.AnnotationAudit: ""}
			patches = append(patches, objects.Patch{Key: n.Key(), UID: n.UID, Annotations: notes})
		}
		ctx, cancel := context.WithTimeout(ctx, auditPatience)
		defer cancel()
		return store.Patch(ctx, patches...)
	}
	request := prefix + rand.Text()
	defer func() { _ = annotate(context.WithoutCancel(ctx), zones, "") }() // what is left does no harm
	answers, unasked := map[string]audit{}, zones
	for giveUp := time.Now().Add(patience); len(answers) < len(zones) && time.Now().Before(giveUp); {
		if len(unasked) > 0 {
			err := annotate(ctx, unasked, request)
			if err != nil {
				return nil, fmt.Errorf("cannot ask the zones, as a central host can: %w", err)
			}
		}
		if !wait.Pause(ctx, auditPoll) {
			return nil, ctx.Err()
		}
		unasked = nil
		for _, n := range zones {
			notes := cmp.Or(store.View().Node(n.Name), n).Annotations
			var answer audit
			_ = json.Unmarshal([]byte(notes[objects.AnnotationAudit]), &answer) // what cannot be read is no answer
			_, isHeard := answers[n.Name]
			switch {
			case isHeard:
			case answer.Request == request:
				answers[n.Name] = answer
			case notes[objects.AnnotationAuditRequest] == "": // another who asked meanwhile has cleared it
				unasked = append(unasked, n)
			}
		}
	}
	return answers, nil
}

func (a *agent) auditZones(ctx context.Context) (report diagnose.Report, err error) {
	store := a.store()
	if store == nil || !store.View().Current {
		return report, errors.New("the object store is out of reach: run this on a host with the role manager")
	}
	zones := zonesIn(store.View())
	if len(zones) == 0 {
		return report, errors.New("no Node is a zone")
	}
	answers, err := askZones(ctx, store, zones, "", auditPatience/2)
	if err != nil {
		return report, err
	}
	add := func(node, cause, remedy string) {
		report.Findings = append(report.Findings, diagnose.Finding{Check: diagnose.Zone, Where: node, Cause: cause, Remedy: remedy})
	}
	for _, n := range zones {
		answer, hasAnswered := answers[n.Name]
		for _, difference := range answer.Differences {
			add(n.Name, difference,
				"remove what was added by hand, or stop kiln there, delete raft.* and snapshots in its data-dir, and start it")
		}
		if !hasAnswered {
			add(n.Name, "it does not answer", "run `kiln diagnose` there")
		} else if answer.Failure != "" {
			add(n.Name, "it cannot compare: "+answer.Failure, "run `kiln diagnose` there")
		}
	}
	report.Checked = []string{fmt.Sprintf("the databases and switches of %d zones, against a fresh computation", len(answers))}
	return report, nil
}
