package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// attributes are those of a netlink message. The nftables library is not used to read
// rules: it leaves out the expressions that it does not know, which changes their meaning.
type attributes map[uint16][]byte

func parse(data []byte) attributes {
	a := attributes{}
	list, _ := nl.ParseRouteAttr(data) // the kernel wrote it
	for _, item := range list {
		a[item.Attr.Type&nl.NLA_TYPE_MASK] = item.Value
	}
	return a
}

func (a attributes) text(key uint16) string       { return unix.ByteSliceToString(a[key]) }
func (a attributes) nested(key uint16) attributes { return parse(a[key]) }
func (a attributes) data(key uint16) []byte       { return a.nested(key)[unix.NFTA_DATA_VALUE] }

func (a attributes) number(key uint16) uint32 {
	if len(a[key]) != 4 {
		return 0
	}
	return binary.BigEndian.Uint32(a[key])
}

func (a attributes) list(key uint16) (items []attributes) {
	list, _ := nl.ParseRouteAttr(a[key])
	for _, item := range list {
		items = append(items, parse(item.Value))
	}
	return items
}

// ask takes the names that narrow the answer, which are always the first attributes.
func ask(message, flags int, family uint8, names ...string) (answers []attributes, _ error) {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|message, flags)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: family})
	for i, name := range names {
		request.AddData(nl.NewRtAttr(i+1, nl.ZeroTerminated(name)))
	}
	replies, err := request.Execute(unix.NETLINK_NETFILTER, 0)
	if err != nil {
		return nil, fmt.Errorf("read nftables: %w", err)
	}
	for _, reply := range replies {
		answers = append(answers, parse(reply[nl.SizeofNfgenmsg:]))
	}
	return answers, nil
}

func readNftables(own []string) (hooked []Chain, _ error) {
	for _, family := range []uint8{unix.NFPROTO_IPV4, unix.NFPROTO_IPV6, unix.NFPROTO_INET} {
		tables, err := readTables(family, own)
		if err != nil {
			return nil, err
		}
		if len(tables) == 0 {
			continue
		}
		chains, err := ask(unix.NFT_MSG_GETCHAIN, unix.NLM_F_DUMP, family)
		if err != nil {
			return nil, err
		}
		for _, a := range chains {
			t := tables[a.text(unix.NFTA_CHAIN_TABLE)]
			if t == nil {
				continue
			}
			c := Chain{table: t, name: a.text(unix.NFTA_CHAIN_NAME)}
			c.hook = Hook(a.nested(unix.NFTA_CHAIN_HOOK).number(unix.NFTA_HOOK_HOOKNUM))
			c.policyDrops = a.number(unix.NFTA_CHAIN_POLICY) == uint32(expr.VerdictDrop)
			t.chains = append(t.chains, c.name)
			if a.text(unix.NFTA_CHAIN_TYPE) == "filter" {
				hooked = append(hooked, c)
			}
		}
	}
	return hooked, nil
}

func readTables(family uint8, own []string) (map[string]*table, error) {
	found, err := ask(unix.NFT_MSG_GETTABLE, unix.NLM_F_DUMP, family)
	tables := map[string]*table{}
	for _, a := range found {
		name := a.text(unix.NFTA_TABLE_NAME)
		if !slices.Contains(own, name) && a.number(unix.NFTA_TABLE_FLAGS)&unix.NFT_TABLE_F_DORMANT == 0 {
			reader := &tableReader{family: family, name: name, chains: map[string][]rule{}, sets: map[string]*set{}}
			tables[name] = &table{family: family, name: name, rules: reader.rules}
		}
	}
	return tables, err
}

// A tableReader reads each chain and set once.
type tableReader struct {
	family uint8
	name   string
	chains map[string][]rule
	sets   map[string]*set
}

func (t *tableReader) rules(chain string) ([]rule, error) {
	rules, isRead := t.chains[chain]
	if isRead {
		return rules, nil
	}
	found, err := ask(unix.NFT_MSG_GETRULE, unix.NLM_F_DUMP, t.family, t.name, chain)
	if err != nil {
		return nil, err
	}
	for _, a := range found {
		r := rule{handle: binary.BigEndian.Uint64(a[unix.NFTA_RULE_HANDLE])}
		r.comment, _ = userdata.GetString(a[unix.NFTA_RULE_USERDATA], userdata.TypeComment)
		for _, e := range a.list(unix.NFTA_RULE_EXPRESSIONS) {
			r.addExpression(e.text(unix.NFTA_EXPR_NAME), e.nested(unix.NFTA_EXPR_DATA), t.set)
		}
		rules = append(rules, r)
	}
	t.chains[chain] = rules
	return rules, nil
}

// A setReader returns nil for a set that it cannot read.
type setReader func(name string) *set

type set struct {
	keySize  int
	elements []element
}

type element struct {
	key []byte
	// end follows the last key of an interval, unless that has no end.
	end        []byte
	isInterval bool
	verdict    verdict
}

func (e element) has(key field) truth {
	if !e.isInterval {
		return key.equals(e.key)
	}
	if e.end == nil {
		return key.atLeast(e.key)
	}
	return min(key.atLeast(e.key), key.atLeast(e.end).invertedIf(true))
}

func (t *tableReader) set(name string) *set {
	s, isRead := t.sets[name]
	if !isRead {
		s, _ = t.readSet(name) // a lookup in it may then go either way
		t.sets[name] = s
	}
	return s
}

func (t *tableReader) readSet(name string) (*set, error) {
	const keyEnd = 10
	heads, err := ask(unix.NFT_MSG_GETSET, 0, t.family, t.name, name)
	if err != nil || len(heads) == 0 {
		return nil, err
	}
	flags := heads[0].number(unix.NFTA_SET_FLAGS)
	if flags&(unix.NFT_SET_EVAL|unix.NFT_SET_TIMEOUT) != 0 {
		return nil, errors.New("its elements come and go")
	}
	pages, err := ask(unix.NFT_MSG_GETSETELEM, unix.NLM_F_DUMP, t.family, t.name, name)
	if err != nil {
		return nil, err
	}
	s := &set{keySize: int(heads[0].number(unix.NFTA_SET_KEY_LEN))}
	var ends [][]byte
	for _, page := range pages {
		for _, a := range page.list(unix.NFTA_SET_ELEM_LIST_ELEMENTS) {
			e := element{key: a.data(unix.NFTA_SET_ELEM_KEY), isInterval: flags&unix.NFT_SET_INTERVAL != 0}
			e.verdict = verdictIn(a.nested(unix.NFTA_SET_ELEM_DATA))
			switch {
			case a[keyEnd] != nil || len(e.key) != s.keySize:
				return nil, errors.New("it has ranges of several fields, or a wildcard")
			case a.number(unix.NFTA_SET_ELEM_FLAGS)&unix.NFT_SET_ELEM_INTERVAL_END != 0:
				ends = append(ends, e.key)
			default:
				s.elements = append(s.elements, e)
			}
		}
	}
	slices.SortFunc(ends, slices.Compare)
	for i, e := range s.elements {
		at, isSame := slices.BinarySearchFunc(ends, e.key, slices.Compare)
		if isSame {
			at++
		}
		if at < len(ends) {
			s.elements[i].end = ends[at]
		}
	}
	return s, nil
}

// find returns the verdicts of the elements that a register may hold, and whether it holds any.
func (s *set) find(e *evaluation, register uint32) (verdicts []verdict, isMember truth) {
	if s == nil {
		return []verdict{{action: accept}}, maybe
	}
	key := e.register(register, s.keySize)
	for _, candidate := range s.elements {
		has := candidate.has(key)
		isMember = max(isMember, has)
		if has != no {
			verdicts = append(verdicts, candidate.verdict)
		}
	}
	return verdicts, isMember
}

func (r *rule) addLookup(a attributes, sets setReader) {
	find := func(e *evaluation) ([]verdict, truth) {
		return sets(a.text(unix.NFTA_LOOKUP_SET)).find(e, a.number(unix.NFTA_LOOKUP_SREG))
	}
	switch {
	case a[unix.NFTA_LOOKUP_DREG] == nil:
		r.tests = append(r.tests, func(e *evaluation) truth {
			_, isMember := find(e)
			return isMember.invertedIf(a.number(unix.NFTA_LOOKUP_FLAGS)&unix.NFT_LOOKUP_F_INV != 0)
		})
	case a.number(unix.NFTA_LOOKUP_DREG) == unix.NFT_REG_VERDICT:
		r.choose = func(e *evaluation) []verdict {
			verdicts, isMember := find(e)
			if isMember != yes {
				verdicts = append(verdicts, verdict{action: next})
			}
			return verdicts
		}
	default:
		r.tests = append(r.tests, opaque)
	}
}
