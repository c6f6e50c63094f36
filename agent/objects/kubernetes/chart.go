package kubernetes

import (
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"kiln/agent/objects"
)

// WriteDefinitions is WriteManifests without the rights, which the chart gives to accounts of its own.
func WriteDefinitions(w io.Writer) error { return writeDocuments(w, definitions()) }

// WriteChartFacts writes what the chart's templates must know of the code.
func WriteChartFacts(w io.Writer, settings []string) error {
	// Kubernetes itself says what a Node's addresses are.
	isAddresses := func(key string) bool { return key == objects.AnnotationAddresses }
	annotations := slices.DeleteFunc(slices.Clone(objects.HostAnnotations), isAddresses)
	annotations = append(annotations, objects.AnnotationServes, objects.AnnotationStaticPods)
	slices.Sort(annotations)
	return writeDocuments(w, []members{{
		"settings": settings, "hostAnnotations": annotations,
		"rules": members{
			"controller": oneLineEach(controllerRules()), "lease": oneLineEach(leaseRules()),
			"node": oneLineEach(nodeRules()), "zone": oneLineEach(zoneRules()),
		},
	}})
}

func oneLineEach(rules []members) (lines []*yaml.Node) {
	for _, r := range rules {
		line := new(yaml.Node)
		_ = line.Encode(r) // it has only strings
		line.Style = yaml.FlowStyle
		lines = append(lines, line)
	}
	return lines
}
