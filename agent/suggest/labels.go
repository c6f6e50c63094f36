package suggest

import (
	"maps"
	"slices"
	"strings"
)

var (
	// passingNames are the last parts of labels that differ between the Pods of one workload, or between its releases.
	passingNames = []string{
		"pod-template-generation", "pod-name", "pod-index", "job-name", "job-completion-index", "created-by", "nodeName",
		"version", "chart", "revision", "uid", "hash",
	}
	passingEndings = []string{"-hash", "-uid", "-revision", "-version", "UID"}
	// passingDomains say where a Pod runs.
	passingDomains = []string{"topology.kubernetes.io", "ovn.kubernetes.io"}
)

// StableLabels returns those that the next Pod of the same workload will have too.
func StableLabels(labels map[string]string) map[string]string {
	stable := map[string]string{}
	maps.Copy(stable, labels)
	maps.DeleteFunc(stable, func(key, _ string) bool {
		domain, name, hasDomain := strings.Cut(key, "/")
		if !hasDomain {
			domain, name = "", key
		}
		ends := func(ending string) bool { return strings.HasSuffix(name, ending) }
		return slices.Contains(passingDomains, domain) || slices.Contains(passingNames, name) || slices.ContainsFunc(passingEndings, ends)
	})
	return stable
}
