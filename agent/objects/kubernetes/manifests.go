package kubernetes

import (
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"kiln/agent/objects"
)

// WriteManifests writes the definitions of the kinds that Kubernetes lacks, and the rights of the roles.
func WriteManifests(w io.Writer) error {
	controller := roleOf("kiln-controller", slices.Concat(leaseRules(), controllerRules()))
	return writeDocuments(w, slices.Concat(definitions(), controller, roleOf("kiln-node", nodeRules()), roleOf("kiln-zone", zoneRules())))
}

func definitions() (documents []members) {
	for _, kind := range objects.Kinds() {
		if kind.Resource().IsCustom() {
			documents = append(documents, definitionOf(kind.Resource()))
		}
	}
	return slices.Concat(documents, allocationPolicy(), stagingPolicy())
}

func writeDocuments(w io.Writer, documents []members) error {
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	for _, document := range documents {
		if err := encoder.Encode(document); err != nil {
			return err
		}
	}
	return encoder.Close()
}

func definitionOf(r objects.Resource) members {
	var versions, shown []members
	list := r.Printed
	object := reflect.TypeOf(r.Kind.New()).Elem()
	spec, _ := object.FieldByName("Spec")
	properties := members{"spec": schemaOf(spec.Type, "")}
	subresources := members{}
	if _, hasStatus := object.FieldByName("Status"); hasStatus {
		properties["status"] = members{"type": "object", keepsUnknown: true}
		subresources["status"] = members{}
		list = slices.Concat(list, []objects.PrinterColumn{
			{Name: "Ready", Type: "string", Path: `.status.conditions[?(@.type=="Ready")].status`},
			{Name: "Trouble", Type: "string", Path: `.status.conditions[?(@.status=="False")].reason`},
		})
	}
	age := objects.PrinterColumn{Name: "Age", Type: "date", Path: ".metadata.creationTimestamp"}
	for _, column := range append(slices.Clip(list), age) {
		shown = append(shown, members{"name": column.Name, "type": column.Type, "jsonPath": column.Path})
	}
	// A definition must go on listing a version that was ever stored, and all of upstream's list the oldest.
	stored := r.Versions[len(r.Versions)-1]
	for _, version := range r.Versions {
		versions = append(versions, members{
			"name": version, "served": true, "storage": version == stored, "subresources": subresources, "additionalPrinterColumns": shown,
			"schema": members{"openAPIV3Schema": members{"type": "object", "properties": properties, keepsUnknown: true}},
		})
	}
	meta := members{"name": r.Plural + "." + r.Group}
	if r.Group == objects.PolicyGroup {
		meta["annotations"] = members{"api-approved.kubernetes.io": "unapproved, kiln's own definition of this API"}
	}
	scope := "Cluster"
	if r.Namespaced {
		scope = "Namespaced"
	}
	return members{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": meta, "spec": members{
		"group": r.Group, "scope": scope, "versions": versions,
		"names": members{"kind": r.Kind, "plural": r.Plural, "singular": strings.ToLower(string(r.Kind)), "shortNames": r.ShortNames},
	}}
}

const keepsUnknown = "x-kubernetes-preserve-unknown-fields"

// schemaOf follows the Go type, and its tags enum and range. A field that kiln does not
// know is kept, so that kiln can name it: the server would drop it in silence, which could widen a rule.
func schemaOf(t reflect.Type, tag reflect.StructTag) members {
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), tag)
	case reflect.Slice:
		return members{"type": "array", "items": schemaOf(t.Elem(), tag)}
	case reflect.Map:
		return members{"type": "object", "additionalProperties": schemaOf(t.Elem(), "")}
	case reflect.Bool:
		return members{"type": "boolean"}
	case reflect.String:
		if choices, ok := tag.Lookup("enum"); ok {
			return members{"type": "string", "enum": strings.Split(choices, ",")}
		}
		return members{"type": "string"}
	case reflect.Struct:
		schema := members{"type": "object", keepsUnknown: true}
		addFields(schema, members{}, t)
		return schema
	}
	least, most := 0, 1<<16-1
	if low, high, ok := strings.Cut(tag.Get("range"), ","); ok {
		least, _ = strconv.Atoi(low)
		most, _ = strconv.Atoi(high)
	}
	return members{"type": "integer", "minimum": least, "maximum": most}
}

func addFields(schema, properties members, t reflect.Type) {
	schema["properties"] = properties
	for field := range t.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Type == reflect.TypeFor[objects.Fields]():
		case options == "embed":
			addFields(schema, properties, field.Type)
		default:
			properties[name] = schemaOf(field.Type, field.Tag)
			if options == "" {
				required, _ := schema["required"].([]string)
				schema["required"] = append(required, name)
			}
		}
	}
}

func rule(group, resource string, verbs ...string) members {
	return members{"apiGroups": []string{group}, "resources": []string{resource}, "verbs": verbs}
}

func readingRule(r objects.Resource, more ...string) members {
	own := rule(r.Group, r.Plural, append([]string{"list", "watch"}, more...)...)
	if r.Only.Name != "" {
		own["resourceNames"] = []string{r.Only.Name}
	}
	return own
}

func leaseRules() []members {
	renew := rule("coordination.k8s.io", "leases", "get", "update")
	renew["resourceNames"] = []string{leaseName}
	return []members{rule("coordination.k8s.io", "leases", "create"), renew}
}

func controllerRules() []members {
	rules := []members{rule("", "events", "create"), rule("", "services/status", "patch")}
	// Hosts do not get this, as each could then change any Node's addresses.
	rules = append(rules, rule("", "nodes/status", "patch"))
	for _, kind := range objects.Kinds() {
		r := kind.Resource()
		rules = append(rules, readingRule(r, r.Verbs...))
		if r.IsCustom() && r.Declarable {
			rules = append(rules, rule(r.Group, r.Plural+"/status", "patch"))
		}
	}
	return rules
}

func nodeRules() []members {
	rules := []members{rule("", "nodes", "patch")}
	for _, kind := range nodeKinds() {
		rules = append(rules, readingRule(kind.Resource()))
	}
	return rules
}

func zoneRules() []members {
	rules := []members{rule("", "nodes", "patch"), rule("", "pods", "patch"), rule("", "events", "create")}
	for _, kind := range objects.Kinds() {
		rules = append(rules, readingRule(kind.Resource()))
	}
	return rules
}

// roleOf gives the rights to a service account, and to a group of the same name for certificates.
func roleOf(name string, rules []members) []members {
	const group, namespace = "rbac.authorization.k8s.io", "kube-system"
	return []members{
		{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": members{"name": name, "namespace": namespace}},
		{"apiVersion": group + "/v1", "kind": "ClusterRole", "metadata": members{"name": name}, "rules": rules},
		{
			"apiVersion": group + "/v1", "kind": "ClusterRoleBinding", "metadata": members{"name": name}, "roleRef": members{
				"apiGroup": group, "kind": "ClusterRole", "name": name,
			},
			"subjects": []members{
				{"kind": "ServiceAccount", "name": name, "namespace": namespace}, {"apiGroup": group, "kind": "Group", "name": name},
			},
		},
	}
}
