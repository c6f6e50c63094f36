package main

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"kiln/agent/objects"
)

// topics has, for each place in the manual, the kinds whose fields it explains.
var topics = map[string]string{
	"objects.md#vpcs-and-subnets":      "Vpc Subnet IPPool",
	"objects.md#policies":              "NetworkPolicy AdminNetworkPolicy BaselineAdminNetworkPolicy ClusterNetworkPolicy",
	"objects.md#addresses":             "Pod IP StatefulSet Namespace",
	"objects.md#hosts-and-the-way-out": "Node",
	"services.md":                      "Service EndpointSlice",
	"loadbalancers.md":                 "LoadBalancerPool",
	"securitygroups.md":                "SecurityGroup",
	"assertions.md":                    "Assertion",
	"encryption.md":                    "TunnelEncryption",
	"machines.md":                      "Machine VirtualMachine VirtualMachineInstanceMigration",
	"vpcdns.md":                        "VpcDns ConfigMap",
	"balancerrules.md":                 "SwitchLBRule RouterLBRule Vip",
	"edge.md#underlay":                 "ProviderNetwork Vlan",
	"edge.md#egressip":                 "EgressIP",
	"edge.md#egressfirewall-dns-names-and-egressqos": "EgressFirewall EgressQoS",
	"edge.md#external-gateways":                      "AdminPolicyBasedExternalRoute",
	"edge.md#gateways-of-a-vpc":                      "VpcEgressGateway",
	"edge.md#a-gateways-own-sessions":                "BgpConf",
	"publicaddresses.md#addresses":                   "OvnEip IptablesEIP",
	"publicaddresses.md#rules":                       "OvnFip OvnSnatRule OvnDnatRule IptablesFIPRule IptablesSnatRule IptablesDnatRule",
	"publicaddresses.md#vpcnatgateway":               "VpcNatGateway",
	"publicaddresses.md#qospolicy":                   "QoSPolicy",
}

func topicOf(kind objects.Kind) string {
	for place, kinds := range topics {
		if slices.Contains(strings.Fields(kinds), string(kind)) {
			file, _, _ := strings.Cut(place, "#")
			return fmt.Sprintf("[%s](../%s)", file, place)
		}
	}
	return ""
}

// specOf returns nil for a kind that no manifest may hold, or that has no spec. The admin policies share one Go type,
// which has the fields of all three, so that would list fields that a kind must not have.
func specOf(kind objects.Kind) reflect.Type {
	field, hasSpec := reflect.TypeOf(kind.New()).Elem().FieldByName("Spec")
	r := kind.Resource()
	if !hasSpec || !strings.HasPrefix(field.Tag.Get("json"), "spec") || !r.Declarable || r.Group == objects.PolicyGroup {
		return nil
	}
	return field.Type
}

func writeKinds(p *page) {
	p.block("# Kinds and their fields")
	p.block("These are the kinds that kiln reads, and the fields of each `spec`. A field that is not listed makes an object\n" +
		"[invalid](../objects.md#when-an-object-is-invalid). The linked page says what each field means, " +
		"and has the limits beyond its type.")
	p.block("The three admin policies and the other kinds without a section here have the fields that their own projects give them.")
	p.table("kind", "names for `kiln get`", "namespaced", "in manifests", "explained in")
	for _, kind := range objects.Kinds() {
		r := kind.Resource()
		name := string(kind)
		if specOf(kind) != nil {
			name = fmt.Sprintf("[%s](#%s)", name, strings.ToLower(name))
		}
		p.row(name, code(append([]string{r.Plural}, r.ShortNames...)...), yes(r.Namespaced), yes(r.Declarable), topicOf(kind))
	}
	for _, kind := range objects.Kinds() {
		spec := specOf(kind)
		if spec == nil {
			continue
		}
		p.block("## %s", kind)
		p.block("`apiVersion`: %s. See %s.", code(kind.APIVersions()...), topicOf(kind))
		p.table("field", "type", "required", "values")
		writeFields(p, "", spec)
	}
}

var selector = reflect.TypeFor[objects.Selector]()

// writeFields reads the tags as the definitions of `kiln manifests` do.
func writeFields(p *page, path string, t reflect.Type) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Type == reflect.TypeFor[objects.Fields]():
			writeOtherFields(p, path, reflect.Zero(t).Interface())
		case options == "embed":
			writeFields(p, path, field.Type)
		case name != "" && name != "-":
			p.row(code(path+name), typeName(field.Type), yes(options == ""), valuesOf(field.Tag))
			writeInner(p, path+name, field.Type)
		}
	}
}

func writeInner(p *page, path string, t reflect.Type) {
	switch {
	case t.Kind() == reflect.Pointer:
		writeInner(p, path, t.Elem())
	case t.Kind() == reflect.Slice:
		writeInner(p, path+"[]", t.Elem())
	case typeName(t) == "object":
		writeFields(p, path+".", t)
	}
}

// writeOtherFields lists those that are not misspelt, though the Go type lacks them.
func writeOtherFields(p *page, path string, spec any) {
	var known map[string]objects.OtherField
	switch s := spec.(type) {
	case objects.Extensible:
		_, known = s.Others()
	case interface {
		OtherFields() map[string]objects.OtherField
	}:
		known = s.OtherFields()
	}
	types := map[objects.FieldType]string{
		objects.StringField: "string", objects.BoolField: "boolean", objects.IntField: "integer", objects.ListField: "list",
		objects.MapField: "object",
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		note := "**not implemented**, and reported if set"
		if known[name].IsOthers {
			note = "accepted, and not needed"
		}
		if known[name].IsImplemented {
			note = ""
		}
		p.row(code(path+name), types[known[name].Type], "", note)
	}
}

func typeName(t reflect.Type) string {
	switch t {
	case selector:
		return "label selector"
	case reflect.TypeFor[objects.PortRef]():
		return "port number or name"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return typeName(t.Elem())
	case reflect.Slice:
		return "list of " + typeName(t.Elem())
	case reflect.Map:
		return "map of " + typeName(t.Elem())
	case reflect.Struct:
		return "object"
	case reflect.String:
		return "string"
	case reflect.Bool:
		return "boolean"
	default:
		return "integer"
	}
}

func valuesOf(tag reflect.StructTag) string {
	least, most, hasRange := strings.Cut(tag.Get("range"), ",")
	if hasRange {
		return least + " to " + most
	}
	return code(strings.Split(tag.Get("enum"), ",")...)
}
