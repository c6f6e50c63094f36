// Package conformance runs two suites that others wrote against the lab's Kubernetes, with kiln as its network:
// that of sigs.k8s.io/network-policy-api, and cyclonus. It is a module of its own, so that kiln does not depend on them.
package conformance
