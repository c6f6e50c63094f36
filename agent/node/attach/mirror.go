package attach

import (
	"fmt"

	"kiln/agent/chassis"
	"kiln/datapath/host"
	"kiln/ovsdb/vswitch"
)

// mirrorMTU lets the copies of jumbo frames through.
const mirrorMTU = 9216

// planMirror marks the interfaces that the node is to mirror. The port for the copies
// comes with the first, and then stays, so that a capture outlasts a Pod's restart.
func (s *Service) planMirror(h Host, links []podLink, found troubles) (edits []vswitch.Edit) {
	var mirrored []podLink
	for _, l := range links {
		mark := ""
		if l.pod.IsMirrored() {
			mark = "true"
			mirrored = append(mirrored, l)
		}
		edits = append(edits, vswitch.SetInterfaceIDs(l.Name, keyIs(chassis.MirroredKey, mark)))
	}
	if len(mirrored) == 0 {
		return edits
	}
	sink, hasPort := s.OVS.Interface(chassis.MirrorPort)
	_, hasLink := host.LinkNamed(chassis.MirrorPort)
	var err error
	switch {
	case !hasPort && !hasLink:
		port := vswitch.Port{Name: chassis.MirrorPort, Bridge: h.Bridge, Type: "internal", MTU: mirrorMTU}
		edits = append(edits, vswitch.EnsurePort(port))
	case sink.Bridge != h.Bridge:
		err = fmt.Errorf("the host has a %s that is not on %s", chassis.MirrorPort, h.Bridge)
	case sink.Error != "":
		err = fmt.Errorf("the bridge cannot take %s: %s", chassis.MirrorPort, sink.Error)
	case sink.Type == "internal" && hasLink:
		// As on a veth, the host must not answer the frames that it sees there.
		_, err = host.MendPlug(chassis.MirrorPort)
	}
	if err != nil {
		for _, l := range mirrored {
			found.add(l.owner(), fmt.Errorf("it is not mirrored: %w", err))
		}
	}
	return edits
}
