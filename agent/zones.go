package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kiln/agent/controller"
	"kiln/agent/derive/rows"
	"kiln/agent/diagnose"
	"kiln/agent/northd"
	"kiln/agent/objects"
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
			_ = cfg.Objects.Patch(patching, objects.Patch{Key: own.Key(), UID: own.UID, Annotations: map[string]string{objects.AnnotationAudit: string(text)}})
			cancel()
		}
	}
	return nil
}

// audit reports only what lasts, as a change may be on its way through the tiers.
func (a *agent) audit(ctx context.Context, cfg controller.Config, request string) audit {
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
	northConn, southConn := a.nb(ovsdb.Subscription{Database: nb.Name}), a.sb(ovsdb.Subscription{Database: sb.Name})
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

// auditZones asks every zone, and clears the annotations again.
func (a *agent) auditZones(ctx context.Context) (report diagnose.Report, err error) {
	store := a.store()
	if store == nil || !store.View().Current {
		return report, errors.New("the object store is out of reach: run this on a host with the role manager")
	}
	zones := slices.DeleteFunc(objects.ListOf[*objects.Node](store.View(), objects.KindNode), func(n *objects.Node) bool { return n.Status.Zone.ID == 0 })
	if len(zones) == 0 {
		return report, errors.New("no Node is a zone")
	}
	annotate := func(ctx context.Context, request string) error {
		var patches []objects.Patch
		for _, n := range zones {
			patches = append(patches, objects.Patch{Key: n.Key(), UID: n.UID, Annotations: map[string]string{objects.AnnotationAuditRequest: request, objects.AnnotationAudit: ""}})
		}
		ctx, cancel := context.WithTimeout(ctx, auditPatience)
		defer cancel()
		return store.Patch(ctx, patches...)
	}
	request := rand.Text()
	defer func() { _ = annotate(context.WithoutCancel(ctx), "") }() // what is left does no harm
	if err := annotate(ctx, request); err != nil {
		return report, fmt.Errorf("cannot ask the zones, as a host with the role manager can: %w", err)
	}
	add := func(node, cause, remedy string) {
		report.Findings = append(report.Findings, diagnose.Finding{Check: diagnose.Zone, Where: node, Cause: cause, Remedy: remedy})
	}
	silent := slices.Clone(zones)
	for giveUp := time.Now().Add(auditPatience / 2); len(silent) > 0 && time.Now().Before(giveUp) && wait.Pause(ctx, auditPoll); {
		silent = slices.DeleteFunc(silent, func(asked *objects.Node) bool {
			var answer audit
			if json.Unmarshal([]byte(cmp.Or(store.View().Node(asked.Name), asked).Annotations[objects.AnnotationAudit]), &answer) != nil || answer.Request != request {
				return false
			}
			for _, difference := range answer.Differences {
				add(asked.Name, difference, "remove what was added by hand, or stop kiln there, delete raft.db and snapshots in its data-dir, and start it")
			}
			if answer.Failure != "" {
				add(asked.Name, "it cannot compare: "+answer.Failure, "run `kiln diagnose` there")
			}
			return true
		})
	}
	for _, n := range silent {
		add(n.Name, "it does not answer", "run `kiln diagnose` there")
	}
	report.Checked = []string{fmt.Sprintf("the databases and switches of %d zones, against a fresh computation", len(zones)-len(silent))}
	return report, nil
}
