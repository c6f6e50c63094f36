package packetin

import (
	"net/netip"
	"strings"

	"github.com/miekg/dns"

	"kiln/datapath/ether"
)

// Name is a DNS name on a switch, in lower case and without the last dot.
type Name struct {
	Datapath uint32
	Name     string
}

// Record is addresses or, for a reverse name, a name.
type Record struct {
	Value string
	// Owned means that no other server knows the name, so a query never goes on.
	Owned bool
}

func (s *Service) answerDNS(datapath uint32, content []byte) []byte {
	var query, reply dns.Msg
	if query.Unpack(content) != nil || query.Response || query.Opcode != dns.OpcodeQuery || len(query.Question) != 1 {
		return nil
	}
	q := query.Question[0]
	record, ok := s.Records.get(Name{datapath, strings.TrimSuffix(strings.ToLower(q.Name), ".")})
	if !ok {
		return nil
	}
	reply.SetReply(&query)
	reply.Answer = record.answers(q)
	if len(reply.Answer) == 0 {
		if !record.Owned || q.Qtype != dns.TypeA && q.Qtype != dns.TypeAAAA {
			return nil
		}
		reply.Rcode = dns.RcodeRefused
	}
	size := dns.MinMsgSize
	if extension := query.IsEdns0(); extension != nil {
		const safeSize = 1232
		size = min(int(extension.UDPSize()), safeSize)
		reply.SetEdns0(safeSize, false)
	}
	reply.RecursionAvailable = true
	reply.Truncate(size)
	packed, _ := reply.Pack()
	return packed
}

func (r Record) answers(q dns.Question) (list []dns.RR) {
	header := func(kind uint16) dns.RR_Header {
		return dns.RR_Header{Name: q.Name, Rrtype: kind, Class: dns.ClassINET, Ttl: 3600}
	}
	if q.Qtype == dns.TypePTR {
		return []dns.RR{&dns.PTR{Hdr: header(dns.TypePTR), Ptr: dns.Fqdn(r.Value)}}
	}
	for _, text := range ether.SplitList(r.Value) {
		switch addr, _ := netip.ParseAddr(text); {
		case addr.Is4() && (q.Qtype == dns.TypeA || q.Qtype == dns.TypeANY):
			list = append(list, &dns.A{Hdr: header(dns.TypeA), A: addr.AsSlice()})
		case addr.Is6() && (q.Qtype == dns.TypeAAAA || q.Qtype == dns.TypeANY):
			list = append(list, &dns.AAAA{Hdr: header(dns.TypeAAAA), AAAA: addr.AsSlice()})
		}
	}
	return list
}
