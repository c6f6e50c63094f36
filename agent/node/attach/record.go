package attach

import (
	"cmp"
	"context"
	json "github.com/go-json-experiment/json/v1"
	"maps"
	"strings"

	"kiln/agent/objects"
	"kiln/cni"
	"kiln/ovsdb/vswitch"
)

const (
	// recordKey holds the record on an attachment's interface.
	// For one that has only addresses, it is on the bridge, before the veth's name.
	recordKey = "kiln/record"
	// versionKey ties an interface to the port of one Pod, among those that have had its name.
	versionKey = "iface-id-ver"
)

// A record is a running Pod as its host remembers it. It is in Open vSwitch's database,
// which lasts as long as the workload, whatever becomes of the store and of kiln's data-dir.
type record struct {
	Namespace   string            `json:"namespace"`
	Name        string            `json:"name"`
	UID         objects.UID       `json:"uid"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations"`
}

func recordOf(pod *objects.Pod) record {
	return record{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Labels: pod.Labels, Annotations: pod.Annotations}
}

func (r record) String() string {
	text, _ := json.Marshal(r)
	return string(text)
}

func (r record) key() objects.Key { return objects.PodKey(r.Namespace, r.Name) }

// isHeldBy reports whether a Pod has the places in the network that the workload uses.
func (r record) isHeldBy(pod *objects.Pod) bool {
	return r.isAskedForBy(pod) && r.agreesWith(pod, "/allocated")
}

// isAskedForBy reports whether it has them, or waits for them.
func (r record) isAskedForBy(pod *objects.Pod) bool {
	return r.agreesWith(pod, "/logical_switch") && r.agreesWith(pod, "/ip_address") && r.agreesWith(pod, "/mac_address")
}

// agreesWith compares an annotation for each interface, under whichever provider.
func (r record) agreesWith(pod *objects.Pod, name string) bool {
	for key := range r.Annotations {
		prefix, isAllocation := strings.CutSuffix(key, "/allocated")
		if isAllocation && pod.Annotations[prefix+name] != r.Annotations[prefix+name] {
			return false
		}
	}
	return true
}

// request returns a Pod that asks for what the workload has. It claims nothing: only a controller may.
func (r record) request(node string, view objects.View) *objects.Pod {
	notes := maps.Clone(r.Annotations)
	for key := range r.Annotations {
		prefix, isAllocation := strings.CutSuffix(key, "/allocated")
		if !isAllocation {
			continue
		}
		for _, name := range []string{"/allocated", "/cidr", "/gateway", "/logical_router", "/routed"} {
			delete(notes, prefix+name)
		}
		// The workload has no address of a family that its Subnet gained after it had started.
		ips := notes[prefix+"/ip_address"]
		subnet := view.Subnet(notes[prefix+"/logical_switch"])
		if subnet == nil || !strings.Contains(subnet.Spec.CIDRBlock, ",") || strings.Contains(ips, ",") {
			continue
		}
		notes[prefix+"/ip_family"] = "ipv4"
		if strings.Contains(ips, ":") {
			notes[prefix+"/ip_family"] = "ipv6"
		}
	}
	meta := objects.Meta{Namespace: r.Namespace, Name: r.Name, Labels: r.Labels, Annotations: notes}
	return &objects.Pod{Meta: meta, Spec: objects.PodSpec{NodeName: node}}
}

func bridgeKeyOf(a cni.Attachment) string { return recordKey + "/" + vethOf(a) }

func parseRecord(text string) (r record, ok bool) {
	err := json.Unmarshal([]byte(text), &r)
	return r, err == nil && r.Name != ""
}

func (s *Service) record(a cni.Attachment) (record, bool) {
	plugged, _ := s.OVS.Interface(vethOf(a))
	text := plugged.ExternalIDs[recordKey]
	for _, b := range s.OVS.Bridges() {
		text = cmp.Or(text, b.ExternalIDs[bridgeKeyOf(a)])
	}
	return parseRecord(text)
}

// records returns those of all attachments.
func (s *Service) records() map[cni.Attachment]record {
	var texts []string
	for _, i := range s.OVS.Interfaces(recordKey) {
		texts = append(texts, i.ExternalIDs[recordKey])
	}
	for _, b := range s.OVS.Bridges() {
		for key, text := range b.ExternalIDs {
			if strings.HasPrefix(key, recordKey) {
				texts = append(texts, text)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	all, parsed := map[cni.Attachment]record{}, map[string]record{}
	for _, text := range texts {
		r, ok := s.parsed[text]
		if !ok {
			r, ok = parseRecord(text)
		}
		if ok {
			all[attachmentIn(r.Annotations)], parsed[text] = r, r
		}
	}
	s.parsed = parsed
	return all
}

// remember writes a record. The workload's interfaces then stand for its Pod, and no more for the one with an earlier UID.
func (s *Service) remember(ctx context.Context, r record, earlier objects.UID) error {
	a := attachmentIn(r.Annotations)
	edits := []vswitch.Edit{vswitch.SetInterfaceIDs(vethOf(a), vswitch.Keys{Set: map[string]string{recordKey: r.String()}})}
	if r.Annotations[objects.AnnotationAddressesOnly] != "" {
		h, _ := s.Host()
		edits[0] = vswitch.SetBridgeIDs(h.Bridge, vswitch.Keys{Set: map[string]string{bridgeKeyOf(a): r.String()}})
	}
	if earlier != r.UID {
		for _, i := range s.OVS.Interfaces(podKey) {
			if i.ExternalIDs[versionKey] == string(earlier) {
				edits = append(edits, vswitch.SetInterfaceIDs(i.Name, vswitch.Keys{Set: map[string]string{versionKey: string(r.UID)}}))
			}
		}
	}
	return s.OVS.Apply(ctx, edits...)
}

// forget removes the record of an attachment that has only addresses. Any other's goes with its port.
func (s *Service) forget(ctx context.Context, a cni.Attachment) error {
	for name, b := range s.OVS.Bridges() {
		if b.ExternalIDs[bridgeKeyOf(a)] != "" {
			return s.OVS.Apply(ctx, vswitch.SetBridgeIDs(name, vswitch.Keys{Remove: []string{bridgeKeyOf(a)}}))
		}
	}
	return nil
}
