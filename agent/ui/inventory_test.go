package ui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	// rowsOfAZone lack the Pod on the other Node.
	rowsOfAZone = `{
"routers": [
  {"name": "shop", "object": "Vpc shop", "links": [{"networks": ["10.1.0.1/29"], "switch": "blue"}]},
  {"name": "neutron-r", "alias": "edge", "links": [
    {"networks": ["10.2.0.1/24"], "switch": "neutron-n"}, {"networks": ["192.0.2.2/24"], "switch": "public", "gateways": ["a"]}]}],
"switches": [
  {"name": "blue", "object": "Subnet blue", "ports": [
    {"name": "web.ns", "object": "Pod ns/web", "addresses": ["02:00:00:00:00:01 10.1.0.2"], "chassis": "a"}]},
  {"name": "transit", "object": "Vpc shop", "ports": [{"name": "to-b"}]},
  {"name": "neutron-n", "alias": "private", "ports": [
    {"name": "id", "alias": "vm", "addresses": ["02:00:00:00:00:02 10.2.0.9", "unknown"]}]},
  {"name": "public", "ports": [{"name": "physical", "type": "localnet"}]}]}`
	someSubnets = `{"items": [{"metadata": {"name": "blue"}, "spec": {"vpc": "shop", "cidrBlock": "10.1.0.0/29"},
  "status": {"v4usingIPs": 2, "v4availableIPs": 3}}]}`
	placed = `"annotations": {"ovn.kubernetes.io/allocated": "true", "ovn.kubernetes.io/logical_switch": "blue",
  "ovn.kubernetes.io/ip_address"`
	somePods = `{"items": [
  {"metadata": {"namespace": "ns", "name": "web", ` + placed + `: "10.1.0.2"}}, "spec": {"nodeName": "a"}},
  {"metadata": {"namespace": "ns", "name": "far", ` + placed + `: "10.1.0.3"}}, "spec": {"nodeName": "b"}},
  {"metadata": {"namespace": "ns", "name": "waiting"}}]}`
)

func TestTheInventoryTakesWhatItMayRead(t *testing.T) {
	const (
		blue    = "blue in shop: [{10.1.0.0/29 2 3}]"
		private = "neutron-n private in neutron-r edge: [{10.2.0.0/24 2 252}]"
		public  = "public in : [{192.0.2.0/24 1 253}]"
		web     = "Pod ns web on blue a [10.1.0.2]"
		far     = "Pod ns far on blue b [10.1.0.3]"
		vm      = "Port id vm on neutron-n [10.2.0.9]"
	)
	for name, c := range map[string]struct {
		outputs map[string]string
		want    []string
	}{
		"all": {
			map[string]string{"--": rowsOfAZone, "subnets": someSubnets, "pods": somePods}, []string{blue, private, public, web, far, vm},
		},
		"only rows": {map[string]string{"--": rowsOfAZone}, []string{
			"blue in shop: [{10.1.0.0/29 2 4}]", private, public, web, vm,
			"This comes from the rows alone, as the objects could not be read: no right",
		}},
		"only objects": {
			map[string]string{"subnets": someSubnets, "pods": somePods},
			[]string{blue, web, far, "Only Pods are listed, as the rows could not be read: no right"},
		},
		"nothing": {nil, []string{"no right"}},
	} {
		inv := takeInventory(t.Context(), newCommands(func(_ context.Context, line []string, _ io.Reader, stdout, _ io.Writer) error {
			output, mayRun := c.outputs[line[len(line)-1]]
			if !mayRun {
				return errors.New("no right")
			}
			_, err := io.WriteString(stdout, output)
			return err
		}))
		if diff := cmp.Diff(c.want, linesOf(inv)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func linesOf(inv inventory) (lines []string) {
	add := func(format string, args ...any) {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "))
	}
	for _, s := range inv.Subnets {
		add("%s %s in %s: %v", s.Name, s.Alias, strings.TrimSpace(s.Vpc+" "+s.VpcAlias), s.Blocks)
	}
	for _, w := range inv.Workloads {
		add("%s %s %s %s on %s %s %v", w.Kind, w.Namespace, w.Name, w.Alias, w.Subnet, w.Host, w.Addresses)
	}
	if inv.Error != "" {
		return []string{inv.Error}
	}
	return append(lines, inv.Gaps...)
}
