package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"kiln/agent/diagnose"
	"kiln/agent/enforcement"
	"kiln/agent/objects"
)

const (
	// diagnosisPrefix marks a request that a zone answers with its diagnosis, and not with an audit.
	diagnosisPrefix = "diagnosis-"
	// mostZonesAsked is small, as every zone hears each question and each answer.
	mostZonesAsked = 64
	// mostZoneFindings keeps an answer within the room that Kubernetes has for annotations.
	mostZoneFindings = 40
	zonePatience     = 8 * time.Second
)

// DiagnoseObjects reports the objects whose conditions fail, and what the zones other than self say of themselves.
func DiagnoseObjects(ctx context.Context, store objects.Store, self string) (report diagnose.Report) {
	view := store.View()
	if !view.Current {
		report.Unchecked = []string{"the objects, as their store is out of reach: " + view.Reason}
		return report
	}
	report.Objects(view.Objects)
	zones := zonesIn(view)
	report.HasZones = len(zones) > 0
	zones = slices.DeleteFunc(zones, func(n *objects.Node) bool { return n.Name == self || n.Annotations[objects.AnnotationChassis] == "" })
	if len(zones) == 0 {
		return report
	}
	if len(zones) > mostZonesAsked {
		troubledFirst(zones)
		report.Unchecked = append(report.Unchecked, fmt.Sprintf(
			"the probes and own problems of %d zones, beyond the %d that are asked, those in trouble first",
			len(zones)-mostZonesAsked, mostZonesAsked))
		zones = zones[:mostZonesAsked]
	}
	answers, err := askZones(ctx, store, zones, diagnosisPrefix, zonePatience)
	if err != nil {
		report.Unchecked = append(report.Unchecked, "the other zones: "+err.Error())
		return report
	}
	for _, n := range zones {
		answer, hasAnswered := answers[n.Name]
		switch {
		case !hasAnswered:
			report.Findings = append(report.Findings, diagnose.Finding{
				Check: diagnose.Lag, Where: n.Name,
				Cause:  "it does not answer, so kiln there is stopped, hangs or is cut off from the objects",
				Remedy: "see its log; if the host is gone for good, delete its Node",
			})
		case answer.Diagnosis == nil:
			report.Unchecked = append(report.Unchecked, "the zone "+n.Name+", which runs an older kiln")
		default:
			report.Findings = append(report.Findings, answer.Diagnosis.Findings...)
			report.Roles = append(report.Roles, answer.Diagnosis.Roles...)
			report.Pingers += answer.Diagnosis.Pingers
		}
	}
	report.Checked = append(report.Checked, fmt.Sprintf("%d zones", len(zones)))
	return report
}

func troubledFirst(zones []*objects.Node) {
	trouble := map[string]int{}
	for _, n := range zones {
		report := enforcement.ParseReport(n.Annotations[objects.AnnotationReport])
		if report.Obstacle != "" || report.HasOwnFaults || len(report.Faults) > 0 {
			trouble[n.Name]++
		}
		for _, name := range report.Silent {
			trouble[name]++
		}
	}
	slices.SortStableFunc(zones, func(a, b *objects.Node) int { return trouble[b.Name] - trouble[a.Name] })
}

func (a *agent) diagnoseObjects(ctx context.Context) diagnose.Report {
	store := a.store()
	switch {
	case store == nil:
		return diagnose.Report{}
	case a.Zone:
		return DiagnoseObjects(ctx, store, a.Name)
	}
	return DiagnoseObjects(ctx, store, "")
}
