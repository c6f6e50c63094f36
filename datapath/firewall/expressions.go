package firewall

import (
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A test is a step of a rule. One that only loads a register gives yes.
type test func(*evaluation) truth

// An evaluation is one packet in one rule.
type evaluation struct {
	Packet
	value, known [registerBytes]byte
}

const registerBytes = 80

// register takes either of the two ways to number one.
func (e *evaluation) register(number uint32, size int) field {
	offset := int(number) * unix.NFT_REG_SIZE
	if number >= unix.NFT_REG32_00 {
		offset = unix.NFT_REG_SIZE + int(number-unix.NFT_REG32_00)*unix.NFT_REG32_SIZE
	}
	return field{e.value[:], e.known[:]}.part(offset, size)
}

func load(register uint32, read func(*evaluation) field) test {
	return func(e *evaluation) truth {
		loaded := read(e)
		padding := make([]byte, -len(loaded.value)&3)
		target := e.register(register, len(loaded.value)+len(padding))
		target.put(0, loaded)
		target.put(len(loaded.value), exactly(padding...))
		return yes
	}
}

// opaque may have written any register, and may end the rule.
func opaque(e *evaluation) truth {
	clear(e.known[:])
	return maybe
}

// addExpression adds one of nftables to a rule of a table.
func (r *rule) addExpression(name string, a attributes, sets setReader) {
	switch name {
	case "counter", "log", "notrack":
	case "reject":
		r.verdict.action = drop
	case "queue":
		r.verdict.action = accept
	case "target":
		r.verdict.action = actionOfTarget(a.text(unix.NFTA_TARGET_NAME))
	case "match":
		r.addMatch(a.text(unix.NFTA_MATCH_NAME), a.number(unix.NFTA_MATCH_REV), a[unix.NFTA_MATCH_INFO])
	case "immediate":
		if a.number(unix.NFTA_IMMEDIATE_DREG) != unix.NFT_REG_VERDICT {
			r.tests = append(r.tests, opaque)
			return
		}
		r.verdict = verdictIn(a.nested(unix.NFTA_IMMEDIATE_DATA))
	case "lookup":
		r.addLookup(a, sets)
	default:
		r.tests = append(r.tests, testOf(name, a))
	}
}

func verdictIn(data attributes) verdict {
	actions := map[expr.VerdictKind]action{
		expr.VerdictAccept: accept, expr.VerdictQueue: accept, expr.VerdictDrop: drop,
		expr.VerdictReturn: leave, expr.VerdictJump: jump, expr.VerdictGoto: goTo,
	}
	a := data.nested(unix.NFTA_DATA_VERDICT)
	return verdict{action: actions[expr.VerdictKind(int32(a.number(unix.NFTA_VERDICT_CODE)))], chain: a.text(unix.NFTA_VERDICT_CHAIN)}
}

func testOf(name string, a attributes) test {
	switch name {
	case "meta":
		return load(a.number(unix.NFTA_META_DREG), func(e *evaluation) field { return e.meta(a.number(unix.NFTA_META_KEY)) })
	case "ct":
		return load(a.number(unix.NFTA_CT_DREG), func(e *evaluation) field { return e.connection(a.number(unix.NFTA_CT_KEY)) })
	case "payload":
		return load(a.number(unix.NFTA_PAYLOAD_DREG), func(e *evaluation) field {
			header := e.header(a.number(unix.NFTA_PAYLOAD_BASE))
			return header.part(int(a.number(unix.NFTA_PAYLOAD_OFFSET)), int(a.number(unix.NFTA_PAYLOAD_LEN)))
		})
	case "bitwise":
		return bitwise(a)
	case "cmp":
		return func(e *evaluation) truth {
			data := a.data(unix.NFTA_CMP_DATA)
			return compare(e.register(a.number(unix.NFTA_CMP_SREG), len(data)), a.number(unix.NFTA_CMP_OP), data)
		}
	case "range":
		return func(e *evaluation) truth {
			from := a.data(unix.NFTA_RANGE_FROM_DATA)
			to := a.data(unix.NFTA_RANGE_TO_DATA)
			f := e.register(a.number(unix.NFTA_RANGE_SREG), len(from))
			return min(f.atLeast(from), f.atMost(to)).invertedIf(a.number(unix.NFTA_RANGE_OP) == unix.NFT_RANGE_NEQ)
		}
	}
	return opaque
}

func compare(f field, operator uint32, data []byte) truth {
	switch operator {
	case unix.NFT_CMP_EQ, unix.NFT_CMP_NEQ:
		return f.equals(data).invertedIf(operator == unix.NFT_CMP_NEQ)
	case unix.NFT_CMP_GTE, unix.NFT_CMP_LT:
		return f.atLeast(data).invertedIf(operator == unix.NFT_CMP_LT)
	}
	return f.atMost(data).invertedIf(operator == unix.NFT_CMP_GT)
}

func bitwise(a attributes) test {
	mask := a.data(unix.NFTA_BITWISE_MASK)
	flip := a.data(unix.NFTA_BITWISE_XOR)
	if len(mask) == 0 || len(mask) != len(flip) {
		return opaque
	}
	return load(a.number(unix.NFTA_BITWISE_DREG), func(e *evaluation) field {
		source := e.register(a.number(unix.NFTA_BITWISE_SREG), len(mask))
		result := unknown(len(mask))
		for i := range mask {
			result.value[i], result.known[i] = source.value[i]&mask[i]^flip[i], source.known[i]|^mask[i]
		}
		return result
	})
}

func (p Packet) meta(key uint32) field {
	switch key {
	case unix.NFT_META_IIFNAME:
		return linkName(p.In)
	case unix.NFT_META_OIFNAME:
		return linkName(p.Out)
	case unix.NFT_META_IIF:
		return word(uint32(p.In.Index))
	case unix.NFT_META_OIF:
		return word(uint32(p.Out.Index))
	case unix.NFT_META_NFPROTO:
		return exactly(p.family())
	case unix.NFT_META_L4PROTO:
		return exactly(p.Protocol)
	case unix.NFT_META_PKTTYPE:
		return exactly(unix.PACKET_HOST)
	case unix.NFT_META_MARK:
		return word(0)
	}
	return unknown(unix.NFT_REG_SIZE)
}

func (p Packet) connection(key uint32) field {
	const destinationNAT = 1 << 5
	switch key {
	case unix.NFT_CT_STATE:
		return word(expr.CtStateBitNEW)
	case unix.NFT_CT_MARK:
		return word(p.ConnectionMark)
	case unix.NFT_CT_STATUS:
		status := field{value: word(0).value, known: word(destinationNAT).value}
		if p.ConnectionMark != 0 {
			status.value = status.known
		}
		return status
	}
	return unknown(unix.NFT_REG_SIZE)
}

func (p Packet) header(base uint32) field {
	switch base {
	case unix.NFT_PAYLOAD_NETWORK_HEADER:
		return p.networkHeader()
	case unix.NFT_PAYLOAD_TRANSPORT_HEADER:
		return p.transportHeader()
	}
	return field{}
}
