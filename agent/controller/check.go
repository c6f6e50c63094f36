package controller

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/manifest"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// Check runs the rules on a host's manifests and defaults, with databases that exist only in memory, and
// the given Nodes. It returns how many objects the manifests declare, and what a controller would report.
func Check(ctx context.Context, cfg Config, nodes []*objects.Node) (count int, _ []health.Problem, _ error) {
	source := newSource(cfg)
	var problems []health.Problem
	if dir := cfg.Manifests(); dir != "" {
		files := manifest.Read(dir)
		problems = problemsOf(files.Parse(source))
		for _, name := range files.EmptyFiles() {
			problems = append(problems, health.Problem{
				Subject: filepath.Join(dir, name), Severity: health.Notice,
				Message: "it is empty, so whatever it declared before stays in force",
			})
		}
	}
	store := embedded.NewSketch(nil)
	err := store.Declare(ctx, source)
	for _, node := range nodes {
		_, failure := store.Create(ctx, node)
		err = errors.Join(err, failure)
	}
	if err == nil {
		err = settle(ctx, newController(cfg.Health, false, cfg.Settings), store)
	}
	if err != nil {
		return 0, nil, err
	}
	problems = append(problems, ignoredSettings(cfg, store.View())...)
	return len(source.Manifests), append(problems, placeProblems(cfg, source, store.View().Objects)...), nil
}

func settle(ctx context.Context, c *controller, store objects.Store) error {
	north := &ovsdb.Memory{Data: ovsdb.NewSnapshot(nb.Schema())}
	// A round writes only so many patches, and a result may take a few rounds to show in a status.
	const roundsForAResult = 20
	for round, most := 0, 0; round <= most; round++ {
		data := north.Data
		if c.IsManager {
			data = nil
		}
		c.compute(data, nil, store.View().Objects)
		most = max(most, roundsForAResult*(1+c.patches.Len()/patchBatch))
		err := c.write(ctx, north, nil, store)
		if err != nil || c.patches.Len() == 0 && (c.IsManager || c.sink.Clean()) {
			return err
		}
	}
	return nil
}

// placeProblems gives those of the rules their objects' files, and leaves out the ones that only a running cluster can judge.
func placeProblems(cfg Config, source *objects.Source, all objects.Snapshot) (problems []health.Problem) {
	declared, isInvalid := map[string]objects.Declaration{}, map[string]bool{}
	for _, d := range slices.Backward(source.Manifests) {
		declared[d.Object.Key().String()] = d
	}
	for _, d := range source.Invalid {
		isInvalid[d.Object.Key().String()] = true
	}
	waiting := WaitingForHosts(all)
	for _, p := range cfg.Health.Report().Problems {
		if isInvalid[p.Subject] || waiting[p.Message] {
			continue
		}
		if d, ok := declared[p.Subject]; ok {
			p.Subject = manifest.Fault{File: filepath.Join(cfg.Manifests(), d.File), Line: d.Line}.Place() + ": " + p.Subject
		}
		problems = append(problems, p)
	}
	return problems
}

// WaitingForHosts returns the messages of the conditions that fail for want of a Node or a Pod.
func WaitingForHosts(all objects.Snapshot) map[string]bool {
	waiting := []objects.Reason{objects.ReasonNoGateway, objects.ReasonNodeNotReady, objects.ReasonPodNotFound}
	messages := map[string]bool{}
	for change := range all.Changes(nil) {
		var shown struct {
			Status objects.Report `json:"status"`
		}
		text, _ := change.Object.MarshalJSON()
		objects.Salvage("", text, &shown, objects.Lenient)
		// What a Subnet lacks in its Vpc has such a reason too, and is the spec's own fault.
		validated := shown.Status.Conditions.Get(objects.ConditionValidated)
		for _, c := range shown.Status.Conditions {
			needsHost := slices.Contains(waiting, c.Reason)
			if needsHost && (change.Key.Kind != objects.KindSubnet || c.Message != validated.Message) {
				messages[c.Message] = true
			}
		}
	}
	return messages
}
