package hostnet

import (
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/miekg/dns"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"kiln/agent/objects"
	"kiln/datapath/host"
)

const (
	// Beyond mostNames, the one that was asked for longest ago goes.
	mostNames    = 256
	nameLifetime = 24 * time.Hour
)

// queries passes UDP to port 53, except the host's own: those of a controller would keep a name alive.
var queries = []bpf.Instruction{
	bpf.LoadExtension{Num: bpf.ExtType},
	bpf.JumpIf{Val: unix.PACKET_OUTGOING, SkipTrue: 15},
	bpf.LoadExtension{Num: bpf.ExtLinkLayerType},
	bpf.JumpIf{Val: unix.ARPHRD_ETHER, SkipFalse: 13},
	bpf.LoadAbsolute{Off: 12, Size: 2},
	bpf.JumpIf{Val: uint32(layers.EthernetTypeIPv6), SkipFalse: 4},
	bpf.LoadAbsolute{Off: 20, Size: 1},
	bpf.JumpIf{Val: uint32(layers.IPProtocolUDP), SkipFalse: 9},
	bpf.LoadAbsolute{Off: 56, Size: 2},
	bpf.Jump{Skip: 5},
	bpf.JumpIf{Val: uint32(layers.EthernetTypeIPv4), SkipFalse: 6},
	bpf.LoadAbsolute{Off: 23, Size: 1},
	bpf.JumpIf{Val: uint32(layers.IPProtocolUDP), SkipFalse: 4},
	bpf.LoadMemShift{Off: 14},
	bpf.LoadIndirect{Off: 16, Size: 2},
	bpf.JumpIf{Val: 53, SkipFalse: 1},
	bpf.RetConstant{Val: 1024},
	bpf.RetConstant{},
}

// A nameWatcher notes the names under some wildcards that are asked for on this host. It listens only while there are any.
type nameWatcher struct {
	tap    *os.File
	reader sync.WaitGroup

	mu        sync.Mutex
	wildcards []string
	asked     map[string]time.Time
}

// follow takes the Node's annotations, and returns the next value of AnnotationNames.
func (w *nameWatcher) follow(own *objects.Node) (names string, err error) {
	wildcards := own.List(objects.AnnotationWildcards)
	if len(wildcards) == 0 {
		w.close()
		return "", nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.wildcards = slices.Sorted(slices.Values(wildcards)); w.tap == nil {
		w.asked = map[string]time.Time{}
		for _, name := range own.List(objects.AnnotationNames) {
			w.asked[name] = time.Now()
		}
		if w.tap, err = host.Tap("", queries...); err == nil {
			w.reader.Go(w.read)
		}
	}
	maps.DeleteFunc(w.asked, func(name string, at time.Time) bool { return time.Since(at) > nameLifetime || !w.covers(name) })
	return strings.Join(slices.Sorted(maps.Keys(w.asked)), ","), err
}

func (w *nameWatcher) close() {
	if w.tap != nil {
		w.tap.Close()
		w.reader.Wait()
		w.tap = nil
	}
}

func (w *nameWatcher) covers(name string) bool {
	return objects.IsHostName(name) && slices.ContainsFunc(objects.WildcardsOver(name), func(d objects.Domain) bool {
		_, found := slices.BinarySearch(w.wildcards, string(d))
		return found
	})
}

func (w *nameWatcher) read() {
	for frame := make([]byte, 1024); ; {
		size, err := w.tap.Read(frame)
		if err != nil {
			return
		}
		var query dns.Msg
		udp, ok := gopacket.NewPacket(frame[:size], layers.LayerTypeEthernet, gopacket.DecodeOptions{Lazy: true, NoCopy: true}).TransportLayer().(*layers.UDP)
		if ok && query.Unpack(udp.Payload) == nil && !query.Response && len(query.Question) == 1 {
			w.note(strings.ToLower(strings.TrimSuffix(query.Question[0].Name, ".")))
		}
	}
}

func (w *nameWatcher) note(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.covers(name) {
		return
	}
	if w.asked[name] = time.Now(); len(w.asked) > mostNames {
		delete(w.asked, slices.MinFunc(slices.Collect(maps.Keys(w.asked)), func(a, b string) int { return w.asked[a].Compare(w.asked[b]) }))
	}
}
