package pods

import (
	"fmt"
	"strings"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/insomniacslk/dhcp/dhcpv4"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// KubeVirt itself does not run here. The test writes its objects and its launcher Pods, and a namespace stands for the guest.
func kubeVirtDefinition(kind string) string {
	return fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %ss.kubevirt.io},
  spec: {group: kubevirt.io, scope: Namespaced, names: {kind: %s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`, strings.ToLower(kind), kind)
}

// create returns the new object's UID.
func (s *kubeSite) create(kind, name, rest string) string {
	manifest := fmt.Sprintf("{apiVersion: kubevirt.io/v1, kind: %s, metadata: {name: %s}, %s}", kind, name, rest)
	s.lab.Await(func() error {
		_, err := s.k.TryKubectl(manifest, "apply -f -")
		return err
	})
	return s.k.Kubectl(fmt.Sprintf("get %s %s -o jsonpath={.metadata.uid}", kind, name))
}

func (s *kubeSite) launch(h *lab.Host, name, instance, migration string) *lab.Workload {
	var label string
	if migration != "" {
		label = ", kubevirt.io/migrationJobUID: " + s.create("VirtualMachineInstanceMigration", migration, "status: {phase: Scheduling}")
	}
	s.k.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: vm%s},
  ownerReferences: [{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, name: vm, uid: %s}]},
  spec: {nodeName: %s, terminationGracePeriodSeconds: 0, containers: [{name: compute, image: launcher}]}}`, name, label, instance, h.Name))
	w := h.Pod("default/"+name, "", "")
	w.Serve(80)
	return w
}

// arrive sends the RARP with which QEMU ends a migration.
func arrive(w *lab.Workload) {
	const reverseARP = 0x8035
	frame := &layers.Ethernet{SrcMAC: w.MAC[:], DstMAC: ether.Broadcast[:], EthernetType: reverseARP}
	w.Wire().Send(frame, gopacket.Payload(make([]byte, 46)))
}

func (s *kubeSite) checkAVirtualMachine() {
	s.Log("a virtual machine keeps its address through migrations and a stop, and its policy follows it")
	s.k.Apply(kubeVirtDefinition("VirtualMachine") + kubeVirtDefinition("VirtualMachineInstance") +
		kubeVirtDefinition("VirtualMachineInstanceMigration") + fixture.Object("NetworkPolicy", "default/vm",
		"podSelector: {matchLabels: {app: vm}}, policyTypes: [Ingress, Egress], "+
			"ingress: [{from: [{podSelector: {matchLabels: {app: client}}}]}]") +
		fixture.Object("SwitchLBRule", "vm", "vip: 192.168.9.9, selector: ['app: vm'], ports: [{port: 80}]"))
	s.create("VirtualMachine", "vm", "spec: {runStrategy: Always}")
	instance := s.create("VirtualMachineInstance", "vm", "spec: {}")
	s.central.AwaitOutput("get virtualmachines", "default/vm")
	first := s.launch(s.one, "first", instance, "")
	at := fixture.At(first.IPs()[0], 80)
	expect := func(w *lab.Workload) {
		s.Helper()
		fixture.ExpectText(s, w.Station(), first.Station())
		s.client.Hears(at, sighting(w, s.client))
		s.client.Hears("tcp 192.168.9.9:80", sighting(w, s.client))
		s.far.Hears(at, "silence")
	}
	expect(first)
	fixture.ExpectText(s, fixture.AskDHCPv4(first, dhcpv4.MessageTypeDiscover), first.IPs()[0].String(), "MTU")
	end := func(migration, phase string) {
		s.k.Kubectl(fmt.Sprintf(`patch virtualmachineinstancemigration %s --type=merge -p '{"status": {"phase": %q}}'`, migration, phase))
	}
	failing := s.launch(s.two, "failing", instance, "one")
	expect(first)
	end("one", "Failed")
	s.two.Detach(failing)
	expect(first)

	second := s.launch(s.two, "second", instance, "two")
	expect(first)
	first.IP("addr flush dev eth0")
	arrive(second)
	s.one.Detach(first)
	expect(second)
	end("two", "Succeeded")
	s.k.Await("get ip.kubeovn.io vm.default -o jsonpath={.spec.nodeName}", "two")
	expect(second)

	s.two.Detach(second)
	s.k.Kubectl("delete pods first failing second")
	s.k.Kubectl("delete virtualmachineinstance vm")
	s.k.Await("get ip.kubeovn.io vm.default -o jsonpath=[{.spec.nodeName}]", "[]")
	third := s.launch(s.one, "third", s.create("VirtualMachineInstance", "vm", "spec: {}"), "")
	expect(third)
	s.one.Detach(third)
	s.k.Kubectl("delete pod/third virtualmachine/vm networkpolicy/vm slr/vm")
	fixture.AwaitText(s.lab, func() string { return s.k.Kubectl("get ip.kubeovn.io -o name") }, "!vm.default")
}
