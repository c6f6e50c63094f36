package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kiln/agent/objects"
)

// A document is one object, as far as all kinds are alike.
type document struct {
	APIVersion string       `json:"apiVersion"`
	Kind       objects.Kind `json:"kind"`
	Metadata   struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
		Other       objects.Fields    `json:",embed"`
	} `json:"metadata"`
	Spec   jsontext.Value `json:"spec"`
	Status jsontext.Value `json:"status"`
	Other  objects.Fields `json:",embed"`
	flaws  []objects.FieldError
}

// serverFields are the metadata that `kubectl get -o yaml` adds.
var serverFields = strings.Fields(`generateName uid resourceVersion generation creationTimestamp deletionTimestamp
	deletionGracePeriodSeconds finalizers managedFields ownerReferences selfLink`)

func readDocument(text []byte) (d document) {
	flaws := objects.Salvage("", text, &d, objects.Strict)
	for _, name := range serverFields {
		delete(d.Metadata.Other, name)
	}
	d.flaws = append(flaws, d.Metadata.Other.Check("metadata", nil)...)
	switch d.Kind {
	case objects.KindEndpointSlice, objects.KindConfigMap:
		if d.Spec != nil {
			d.flaws = append(d.flaws, objects.FieldError{Field: "spec", Err: objects.ErrUnknownField})
		}
		d.Spec, _ = json.Marshal(d.Other, json.Deterministic(true))
		d.Other = nil
	case objects.KindNamespace, objects.KindNode:
		d.Spec = nil
	}
	d.flaws = append(d.flaws, d.Other.Check("", nil)...)
	return d
}

func (d document) key() objects.Key {
	key := d.Kind.Named(d.Metadata.Name)
	if d.Kind.Namespaced() {
		key.Namespace = cmp.Or(d.Metadata.Namespace, objects.DefaultNamespace)
	}
	return key
}

// isHybrid reports whether a document is the Node of a host that runs no kiln, and so cannot make its own.
func (d document) isHybrid() bool {
	return d.Kind == objects.KindNode && d.Metadata.Annotations[objects.AnnotationHybridMAC] != ""
}

// object returns as much as can be decoded, with its flaws.
func (d document) object() objects.Object {
	if versions := d.Kind.APIVersions(); !slices.Contains(versions, d.APIVersion) {
		d.flaws = append(d.flaws, objects.FieldError{Field: "apiVersion", Err: fmt.Errorf("expected %s", strings.Join(versions, " or "))})
	}
	object := d.Kind.Decode(string(d.Spec), "", objects.Strict)
	key := d.key()
	meta := object.Metadata()
	meta.Name, meta.Namespace = key.Name, key.Namespace
	meta.Labels, meta.Annotations = d.Metadata.Labels, d.Metadata.Annotations
	meta.Flaws = append(d.flaws, meta.Flaws...)
	meta.Flaws = meta.Flaws[:min(len(meta.Flaws), 2*maxFaults)]
	if d.isHybrid() {
		meta.Annotations[objects.AnnotationAddresses] = cmp.Or(d.internalIPs(), meta.Annotations[objects.AnnotationAddresses])
	}
	return object
}

// internalIPs returns what a tunnel needs of a Node's status.
func (d document) internalIPs() string {
	var status struct {
		Addresses []struct {
			Type    string `json:"type"`
			Address string `json:"address"`
		} `json:"addresses"`
	}
	objects.Salvage("status", d.Status, &status, objects.Lenient)
	var list []string
	for _, a := range status.Addresses {
		if a.Type == "InternalIP" {
			list = append(list, a.Address)
		}
	}
	return strings.Join(list, ",")
}
