package kubernetes

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
)

const statusAnnotation = "kiln/status"

// finalizers are kiln's, and then those that it inherits from Kube-OVN.
var finalizers = []string{"kubeovn.io/kiln", "kubeovn.io/kube-ovn-controller", "kube-ovn-controller"}

func isOurFinalizer(name string) bool { return slices.Contains(finalizers, name) }

// wire is an object as the server sends it.
type wire struct {
	Metadata struct {
		objects.Meta `json:",embed"`
		Version      string   `json:"resourceVersion"`
		Finalizers   []string `json:"finalizers"`
		Writers      []writer `json:"managedFields"`
		Owners       []struct {
			Kind objects.Kind `json:"kind"`
			Name string       `json:"name"`
			UID  string       `json:"uid"`
		} `json:"ownerReferences"`
	} `json:"metadata"`
	Spec   jsontext.Value `json:"spec"`
	Status jsontext.Value `json:"status"`
	Other  objects.Fields `json:",embed"`
	flaws  []objects.FieldError
}

// A writer is a program that has set some of an object's fields.
type writer struct {
	Name string `json:"manager"`
}

// readWire takes as much of an object as can be decoded.
func readWire(text []byte) (w wire) {
	if json.Unmarshal(text, &w, framing) != nil {
		w = wire{}
		flaws := objects.Salvage("", text, &w, objects.Lenient)
		w.flaws = flaws
	}
	delete(w.Other, "apiVersion")
	delete(w.Other, "kind")
	return w
}

// An item is what kiln keeps of an object.
type item struct {
	embedded.Copy
	version uint64
	// isIrrelevant marks a Pod that has ended, or that a zone need not know.
	isIrrelevant bool
}

func marshal(value any) string {
	text, _ := json.Marshal(value, json.Deterministic(true), framing)
	return string(text)
}

// narrow returns the members of a JSON object that a type has, as far as they can be decoded.
func narrow[T any](text jsontext.Value) (value T) {
	if len(text) > 0 {
		objects.Salvage("", text, &value, objects.Lenient)
	}
	return value
}

func (w wire) item(kind objects.Kind, zone string) item {
	it := item{Copy: embedded.Copy{Kind: kind, Meta: w.Metadata.Meta, Spec: string(w.Spec)}}
	it.version, _ = strconv.ParseUint(w.Metadata.Version, 10, 64)
	it.Held = slices.ContainsFunc(w.Metadata.Finalizers, isOurFinalizer)
	if it.Annotations == nil {
		it.Annotations = map[string]string{}
	}
	it.Status, it.Flaws = it.Annotations[statusAnnotation], w.flaws
	if kind.Resource().IsCustom() {
		it.Status = plainStatus(w.Status)
	}
	// A tenant can write this status, and hosts must not serve a spec that the API server has not seen.
	if kind == objects.KindService {
		claimed := narrow[objects.ServiceStatus]([]byte(it.Status))
		if claimed.InForce != nil || len(claimed.LoadBalancer.Ingress) > 0 {
			it.Status = ""
		}
	}
	if kind.Strictness() == objects.Strict {
		it.Flaws = append(it.Flaws, w.Other.Check("", nil)...)
	}
	for _, key := range []string{
		statusAnnotation, objects.AnnotationAddresses, objects.AnnotationExternalAddresses, objects.AnnotationHostPorts,
		objects.AnnotationStatefulSet, objects.AnnotationContainerID, objects.AnnotationCordoned, objects.AnnotationLeaving,
		objects.AnnotationNetworkUnavailable, objects.AnnotationIngressWriter, objects.AnnotationMachine, objects.AnnotationInstance,
		objects.AnnotationProbes, objects.AnnotationUnready, objects.AnnotationForeignAddress,
		"kubectl.kubernetes.io/last-applied-configuration",
	} {
		delete(it.Annotations, key)
	}
	switch kind {
	case objects.KindPod:
		w.narrowPod(&it, zone)
	case objects.KindNode, objects.KindService:
		own, external := w.addresses()
		it.Annotations[objects.AnnotationAddresses] = own
		if external != "" {
			it.Annotations[objects.AnnotationExternalAddresses] = external
		}
		if kind == objects.KindService {
			it.Annotations[objects.AnnotationIngressWriter] = ingressWriter(w.Status)
		}
		if kind == objects.KindNode {
			it.Spec = ""
			if narrow[members](w.Spec)["unschedulable"] == true {
				it.Annotations[objects.AnnotationCordoned] = "true"
			}
			if slices.Contains(narrow[taints](w.Spec).Taints, taint{Key: "ToBeDeletedByClusterAutoscaler"}) {
				it.Annotations[objects.AnnotationLeaving] = "true"
			}
			if w.isNetworkUnavailable() {
				it.Annotations[objects.AnnotationNetworkUnavailable] = "true"
			}
		}
	case objects.KindIP:
		if writers := w.Metadata.Writers; len(writers) > 0 && !slices.Contains(writers, writer{Name: "kiln"}) {
			it.Annotations[objects.AnnotationMadeByAnother] = "true"
		}
	case objects.KindNamespace:
		it.Spec = ""
	case objects.KindEndpointSlice:
		var endpoints objects.Endpoints
		flaws := objects.Salvage("", []byte(marshal(w.Other)), &endpoints, objects.Lenient)
		it.Spec = marshal(endpoints)
		it.Annotations = nil
		it.Flaws = append(it.Flaws, flaws...)
	case objects.KindStatefulSet:
		it.Spec = marshal(narrow[objects.StatefulSetSpec](w.Spec))
	case objects.KindConfigMap:
		it.Spec = marshal(objects.ConfigMapData{Data: narrow[map[string]string](w.Other["data"])})
	case objects.KindVirtualMachine:
		it.Spec, it.Labels, it.Annotations = "", nil, nil
	case objects.KindMigration:
		it.Spec, it.Labels, it.Annotations = marshal(narrow[objects.MigrationState](w.Status)), nil, nil
	}
	return it
}

type taints struct {
	Taints []taint `json:"taints"`
}

type taint struct {
	Key string `json:"key"`
}

// addresses returns a Node's own, or those of a Service's load balancer that hosts should answer for.
func (w wire) addresses() (own, external string) {
	type address struct {
		Type    string `json:"type"`
		Address string `json:"address"`
		IP      string `json:"ip"`
		Mode    string `json:"ipMode"`
	}
	status := narrow[struct {
		Addresses    []address `json:"addresses"`
		LoadBalancer struct {
			Ingress []address `json:"ingress"`
		} `json:"loadBalancer"`
	}](w.Status)
	var list, others []string
	for _, a := range slices.Concat(status.Addresses, status.LoadBalancer.Ingress) {
		if a.Type == "InternalIP" || a.IP != "" && a.Mode != "Proxy" {
			list = append(list, a.Address+a.IP)
		} else if a.Type == "ExternalIP" {
			others = append(others, a.Address)
		}
	}
	return strings.Join(list, ","), strings.Join(others, ",")
}

// plainStatus takes out of conditions what the server demands, and kiln does not compare.
func plainStatus(text jsontext.Value) string {
	status := narrow[map[string]jsontext.Value](text)
	conditions := narrow[objects.Conditions](status["conditions"])
	for i, c := range conditions {
		if c.Status == objects.True {
			conditions[i].Reason, conditions[i].Message = "", ""
		}
	}
	if len(conditions) > 0 {
		status["conditions"] = jsontext.Value(marshal(conditions))
	}
	return marshal(status)
}
