package agent

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"kiln/agent/node/attach"
	"kiln/datapath/host"
	"kiln/ovsdb/vswitch"
)

const largestFrame = 1 << 18

// serveCapture streams a logical port's packets as pcap, until the client goes or has had count of them.
func (a *agent) serveCapture(w http.ResponseWriter, r *http.Request) {
	plugged := a.node.ovs.Interfaces("iface-id")
	// A Pod's first interface has the shortest name.
	slices.SortStableFunc(plugged, func(a, b vswitch.Interface) int {
		return len(a.ExternalIDs["iface-id"]) - len(b.ExternalIDs["iface-id"])
	})
	at := slices.IndexFunc(plugged, func(i vswitch.Interface) bool { return i.OFPort != 0 && isAskedFor(i, r.URL.Query()) })
	if at < 0 {
		http.Error(w, fmt.Sprintf("no interface of the host %s has it: `kiln topology` shows where it is", a.Name), http.StatusConflict)
		return
	}
	tap, err := host.Tap(plugged[at].Name)
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer tap.Close()
	defer context.AfterFunc(r.Context(), func() { tap.Close() })()
	count, _ := strconv.Atoi(r.URL.Query().Get("count"))
	out := pcapgo.NewWriter(w)
	frame := make([]byte, largestFrame)
	err = out.WriteFileHeader(largestFrame, layers.LinkTypeEthernet)
	for written := 0; err == nil && http.NewResponseController(w).Flush() == nil && (count <= 0 || written < count); written++ {
		var size int
		if size, err = tap.Read(frame); err == nil {
			err = out.WritePacket(gopacket.CaptureInfo{Timestamp: time.Now(), CaptureLength: size, Length: size}, frame[:size])
		}
	}
}

// isAskedFor takes a Pod by the record of its attachment, as the name of a port does not prove its namespace.
func isAskedFor(i vswitch.Interface, query url.Values) bool {
	if query.Get("pod") != "" {
		return attach.PodOf(i) == query.Get("pod")
	}
	return slices.Contains(query["port"], i.ExternalIDs["iface-id"])
}
