package attach

import (
	"context"
	"net/netip"
	"slices"

	"kiln/agent/objects"
	"kiln/cni"
	"kiln/ovsdb/vswitch"
)

// blocksKey records a zone's blocks on its bridge. Its Pods can have their addresses back only within those.
const blocksKey = "kiln/blocks"

func (s *Service) recordedBlocks() string {
	for _, b := range s.OVS.Bridges() {
		if b.ExternalIDs[blocksKey] != "" {
			return b.ExternalIDs[blocksKey]
		}
	}
	return ""
}

// restoreBlocks records the Node's blocks, and asks the manager for those that the store has lost.
func (s *Service) restoreBlocks(ctx context.Context, store objects.Store, records map[cni.Attachment]record) error {
	view := store.View()
	own := view.Node(s.Node)
	if own == nil || own.Status.Zone.ID == 0 {
		return nil
	}
	recorded, granted := s.recordedBlocks(), own.Status.Zone.Blocks
	lost, all := objects.Blocks{}, objects.Blocks{}
	for subnet, blocks := range granted {
		all[subnet] = slices.Clone(blocks)
	}
	for subnet, blocks := range objects.ParseBlocks(recorded) {
		for _, block := range blocks {
			if !slices.Contains(granted[subnet], block) && isInUse(block, subnet, records) {
				lost[subnet] = append(lost[subnet], block)
				all[subnet] = append(all[subnet], block)
			}
		}
	}
	if own.Annotations[objects.AnnotationFormerBlocks] != lost.String() {
		notes := map[string]string{objects.AnnotationFormerBlocks: lost.String()}
		err := store.Patch(ctx, objects.Patch{Key: own.Key(), UID: own.UID, Annotations: notes})
		if err != nil {
			return err
		}
	}
	if all.String() == recorded {
		return nil
	}
	h, _ := s.Host()
	return s.OVS.Apply(ctx, vswitch.SetBridgeIDs(h.Bridge, vswitch.Keys{Set: map[string]string{blocksKey: all.String()}}))
}

func isInUse(block netip.Prefix, subnet string, records map[cni.Attachment]record) bool {
	for _, r := range records {
		for _, port := range (&objects.Pod{Meta: objects.Meta{Annotations: r.Annotations}}).Ports() {
			if port.Subnet == subnet && slices.ContainsFunc(port.IPs(), block.Contains) {
				return true
			}
		}
	}
	return false
}
