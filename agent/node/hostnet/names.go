package hostnet

import (
	"fmt"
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

// fullPatience is how long a name that found no room stays a fault.
const fullPatience = time.Minute

var errNamesFull = fmt.Errorf("the names that this host's Pods have asked for fill its %d KiB, so others are not allowed",
	mostHostBytes>>10)

// A nameWatcher notes the names under some wildcards that this host's Pods ask for. It listens only while there are any.
type nameWatcher struct {
	namespaceAt func(link string) (string, bool)
	tap         *os.File
	reader      sync.WaitGroup

	mu        sync.Mutex
	wildcards []string
	asked     *askedNames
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
	w.wildcards = slices.Sorted(slices.Values(wildcards))
	if w.tap == nil {
		w.asked = parseAskedNames(own.List(objects.AnnotationNames), time.Now())
		w.tap, err = host.Tap("", queries...)
		if err == nil {
			w.reader.Go(w.read)
		}
	}
	w.asked.keep(time.Now(), w.covers)
	if time.Since(w.asked.refusedAt) < fullPatience {
		err = errNamesFull
	}
	return w.asked.String(), err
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
		size, link, err := host.ReadTap(w.tap, frame)
		if err != nil {
			return
		}
		var query dns.Msg
		packet := gopacket.NewPacket(frame[:size], layers.LayerTypeEthernet, gopacket.DecodeOptions{Lazy: true, NoCopy: true})
		udp, ok := packet.TransportLayer().(*layers.UDP)
		if ok && query.Unpack(udp.Payload) == nil && !query.Response && len(query.Question) == 1 {
			w.note(link, strings.ToLower(strings.TrimSuffix(query.Question[0].Name, ".")))
		}
	}
}

// note goes by the interface, which unlike an address the Pod cannot choose.
func (w *nameWatcher) note(link int, name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.covers(name) {
		return
	}
	namespace, isPod := w.namespaceAt(host.LinkName(link))
	if isPod {
		w.asked.note(namespace, name, time.Now())
	}
}
