package firewall

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A legacyFamily is the layout of struct ipt_entry or ip6t_entry.
type legacyFamily struct {
	family                           uint8
	domain, level                    int
	tableList                        string
	addressSize                      int
	flagsAt, offsetsAt, firstMatchAt int
	isGoto                           byte
}

var legacyFamilies = []legacyFamily{
	{
		family: unix.NFPROTO_IPV4, domain: unix.AF_INET, level: unix.SOL_IP, tableList: "ip_tables_names",
		addressSize: 4, flagsAt: 82, offsetsAt: 88, firstMatchAt: 112, isGoto: 2,
	},
	{
		family: unix.NFPROTO_IPV6, domain: unix.AF_INET6, level: unix.SOL_IPV6, tableList: "ip6_tables_names",
		addressSize: 16, flagsAt: 131, offsetsAt: 140, firstMatchAt: 168, isGoto: 4,
	},
}

const filterTable = "filter"

var builtInChains = map[Hook]string{Input: "INPUT", Forward: "FORWARD", Output: "OUTPUT"}

// isInUse comes before any request, which would make the table.
func (f legacyFamily) isInUse() bool {
	names, _ := os.ReadFile("/proc/thread-self/net/" + f.tableList) // a kernel without the module has no such file
	return slices.Contains(strings.Fields(string(names)), filterTable)
}

// HasLegacy reports whether iptables-legacy is in use. Its changes raise no generation of nftables.
func HasLegacy() bool { return slices.ContainsFunc(legacyFamilies, legacyFamily.isInUse) }

func readLegacy() (hooked []Chain, _ error) {
	for _, f := range legacyFamilies {
		if !f.isInUse() {
			continue
		}
		starts, entries, err := f.fetch()
		if err != nil {
			return nil, fmt.Errorf("read the table of iptables-legacy: %w", err)
		}
		hooked = append(hooked, f.parse(starts, entries)...)
	}
	return hooked, nil
}

// fetch returns the table's entries, and the offset at which each hook starts in them.
func (f legacyFamily) fetch() (starts map[int]Hook, entries []byte, _ error) {
	const getInfo, getEntries = 64, 65
	const nameSize, startsAt, sizeAt, entriesAt = 32, 36, 80, 40
	socket, err := unix.Socket(f.domain, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(socket)
	info := make([]byte, sizeAt+4)
	copy(info, filterTable)
	err = getOption(socket, f.level, getInfo, info)
	if err != nil {
		return nil, nil, err
	}
	starts = map[int]Hook{}
	for hook := range builtInChains {
		starts[int(binary.NativeEndian.Uint32(info[startsAt+4*hook:]))] = hook
	}
	reply := make([]byte, entriesAt+binary.NativeEndian.Uint32(info[sizeAt:]))
	copy(reply, filterTable)
	copy(reply[nameSize:], info[sizeAt:])
	return starts, reply[entriesAt:], getOption(socket, f.level, getEntries, reply)
}

// getOption is for an option whose buffer holds the question too.
func getOption(socket, level, option int, buffer []byte) error {
	size := uint32(len(buffer))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(socket), uintptr(level), uintptr(option),
		uintptr(unsafe.Pointer(&buffer[0])), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// parse relies on the kernel, which has checked all offsets. Jumps name a chain by its offset, and a policy is its chain's last rule.
func (f legacyFamily) parse(starts map[int]Hook, entries []byte) (hooked []Chain) {
	chains, offsets := map[string][]rule{}, map[string]string{}
	t := &table{family: f.family, name: filterTable, isLegacy: true}
	t.rules = func(chain string) ([]rule, error) {
		chain = cmp.Or(offsets[chain], chain)
		if chains[chain] == nil {
			return nil, errors.New("iptables-legacy has a jump into the middle of a chain")
		}
		return chains[chain], nil
	}
	var current string
	var end int
	for at := 0; at < len(entries); at = end {
		targetAt := at + int(binary.NativeEndian.Uint16(entries[at+f.offsetsAt:]))
		end = at + int(binary.NativeEndian.Uint16(entries[at+f.offsetsAt+2:]))
		hook, isStart := starts[at]
		if isStart {
			current = builtInChains[hook]
			hooked = append(hooked, Chain{table: t, name: current, hook: hook})
		}
		target, _ := cutExtension(entries[targetAt:end])
		if target.name == "ERROR" {
			name := unix.ByteSliceToString(target.info)
			current = strconv.Itoa(end)
			t.chains = append(t.chains, name)
			offsets[name] = current
			continue
		}
		r := f.parseTests(entries[at:targetAt])
		r.verdict = target.verdict(end, entries[at+f.flagsAt]&f.isGoto != 0)
		chains[current] = append(chains[current], r)
	}
	return hooked
}

type extension struct {
	name     string
	revision uint32
	info     []byte
}

func cutExtension(data []byte) (_ extension, rest []byte) {
	const nameAt, revisionAt, infoAt = 2, 31, 32
	size := binary.NativeEndian.Uint16(data)
	name := unix.ByteSliceToString(data[nameAt:revisionAt])
	return extension{name: name, revision: uint32(data[revisionAt]), info: data[infoAt:size]}, data[size:]
}

func (target extension) verdict(nextEntry int, isGoto bool) verdict {
	if target.name != "" {
		return verdict{action: actionOfTarget(target.name)}
	}
	code := int(int32(binary.NativeEndian.Uint32(target.info)))
	switch {
	case code < 0:
		return verdict{action: map[int]action{-1: drop, -2: accept, -4: accept, -5: leave}[code]}
	case code == nextEntry:
		return verdict{action: next}
	case isGoto:
		return verdict{action: goTo, chain: strconv.Itoa(code)}
	}
	return verdict{action: jump, chain: strconv.Itoa(code)}
}

func (f legacyFamily) parseTests(entry []byte) (r rule) {
	const notIn, notOut, notSource, notDestination, notProtocol = 0x01, 0x02, 0x08, 0x10, 0x40
	address := func(n int) []byte { return entry[n*f.addressSize:][:f.addressSize] }
	link := func(n int) []byte { return entry[4*f.addressSize+n*unix.IFNAMSIZ:][:unix.IFNAMSIZ] }
	protocol := binary.NativeEndian.Uint16(entry[4*f.addressSize+4*unix.IFNAMSIZ:])
	inverted := entry[f.flagsAt+1]
	r.tests = []test{func(e *evaluation) truth {
		return min(
			within(e.From).matches(address(0), address(2)).invertedIf(inverted&notSource != 0),
			within(e.To).matches(address(1), address(3)).invertedIf(inverted&notDestination != 0),
			linkName(e.In).matches(link(0), link(2)).invertedIf(inverted&notIn != 0),
			linkName(e.Out).matches(link(1), link(3)).invertedIf(inverted&notOut != 0),
			truthOf(protocol == 0 || protocol == uint16(e.Protocol)).invertedIf(inverted&notProtocol != 0))
	}}
	const onlyFragments = 1
	if f.family == unix.NFPROTO_IPV4 && entry[f.flagsAt]&onlyFragments != 0 {
		r.tests = append(r.tests, opaque)
	}
	for rest := entry[f.firstMatchAt:]; len(rest) > 0; {
		var match extension
		match, rest = cutExtension(rest)
		r.addMatch(match.name, match.revision, match.info)
	}
	return r
}
