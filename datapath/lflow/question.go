package lflow

import (
	"fmt"
	"net/netip"

	"kiln/datapath/ether"
	"kiln/datapath/offer"
	of "kiln/datapath/openflow"
)

// A question is an action by which the agent turns a request into its answer,
// with the addresses as they were, and says in a bit whether it did.
type question struct {
	name     string
	answered field
	settings []Setting
}

// Setting is an option of DHCP or of a router advertisement.
type Setting struct {
	name   string
	values []constant
}

// DNSLookup answers a query from the datapath's records.
func DNSLookup(answered Flag) Action { return &question{"dns_lookup", answered.field, nil} }

// DHCP answers a request of DHCPv4 or DHCPv6.
func (f Family) DHCP(answered Flag, settings []Setting) Action {
	return &question{Pick(f, "put_dhcp_opts", "put_dhcpv6_opts"), answered.field, settings}
}

// ParseDHCPSetting reads the value of an option, as DHCP_Options holds it.
func (f Family) ParseDHCPSetting(name, text string) (Setting, error) {
	p := symbols.newParser(text)
	values, _ := p.constants()
	if p.kind != endToken {
		p.unexpected("the end")
	}
	if p.err != nil {
		return Setting{}, p.err
	}
	s := Setting{name, values}
	_, err := s.appendDHCP(nil, Pick(f, offer.DHCPv4, offer.DHCPv6))
	return s, err
}

// TextSetting returns an option whose value is any text.
func TextSetting(name, text string) Setting { return Setting{name, []constant{stringConstant(text)}} }

// AddressSetting returns an option whose value is an address.
func AddressSetting(name string, addr netip.Addr) Setting {
	return Setting{name, []constant{addrConstant(addr)}}
}

// Advertise answers a router solicitation. The advertisement must have a Body.
func Advertise(answered Flag, a offer.Advertisement) Action {
	settings := []Setting{TextSetting("addr_mode", a.Mode), {"slla", []constant{macConstant(a.MAC)}}}
	if mtu, _, err := scanInteger(a.MTU); err == nil && mtu.value.Lo >= 1280 {
		settings = append(settings, Setting{"mtu", []constant{mtu}})
	}
	if resolver, err := netip.ParseAddr(a.Resolver); err == nil {
		settings = append(settings, AddressSetting("rdnss", resolver))
	}
	for _, s := range [][2]string{{"router_preference", a.Preference}, {"dnssl", a.Domains}, {"route_info", a.Routes}} {
		if s[1] != "" {
			settings = append(settings, TextSetting(s[0], s[1]))
		}
	}
	for _, prefix := range a.Prefixes {
		c := prefixConstant(prefix)
		c.masked = true
		c.mask = of.PrefixMask(prefix.Bits(), 128)
		settings = append(settings, Setting{"prefix", []constant{c}})
	}
	return &question{"put_nd_ra_opts", answered.field, settings}
}

func (q *question) appendAction(b []byte) []byte {
	b = fmt.Appendf(q.answered.appendTo(b), " = %s(", q.name)
	for i, s := range q.settings {
		if i > 0 {
			b = append(b, ", "...)
		}
		b = appendConstants(fmt.Appendf(b, "%s = ", s.name), s.values)
	}
	return append(b, ')')
}

func (p *parser) question(name string, answered field) Action {
	q := &question{name: name, answered: answered}
	p.settings(func(key string) {
		values, _ := p.constants()
		q.settings = append(q.settings, Setting{key, values})
	})
	return q
}

func (c constant) word() offer.Word {
	if c.form == formString {
		return offer.Word{Text: c.text, Quoted: true}
	}
	return offer.Word{Text: c.String()}
}

func (s Setting) appendDHCP(list []byte, known map[string]offer.Option) ([]byte, error) {
	option, ok := known[s.name]
	if !ok {
		return nil, fmt.Errorf("there is no DHCP option %q", s.name)
	}
	var words []offer.Word
	for _, c := range s.values {
		words = append(words, c.word())
	}
	value, err := option.Kind.Encode(words)
	return offer.AppendOption(list, option.Code, value), err
}

func (q *question) options(known map[string]offer.Option) (list []byte, err error) {
	for _, s := range q.settings {
		if list, err = s.appendDHCP(list, known); err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return list, nil
}

func (q *question) advertisement() (_ []byte, err error) {
	var a offer.Advertisement
	texts := map[string]*string{
		"addr_mode": &a.Mode, "router_preference": &a.Preference, "mtu": &a.MTU, "rdnss": &a.Resolver, "dnssl": &a.Domains,
		"route_info": &a.Routes,
	}
	for _, s := range q.settings {
		switch text := s.values[0].word().Text; {
		case texts[s.name] != nil:
			*texts[s.name] = text
		case s.name == "slla":
			a.MAC, err = ether.ParseMAC(text)
		case s.name == "prefix" && s.values[0].form == formIPv6:
			var prefix netip.Prefix
			prefix, err = ether.ParseIP(text)
			a.Prefixes = append(a.Prefixes, prefix)
		default:
			err = fmt.Errorf("an advertisement takes no such %s", s.name)
		}
		if err != nil {
			return nil, err
		}
	}
	return a.Body()
}

func (q *question) compile(c *actionCompiler) { q.compileWith(c, nil) }

// compileWith leaves the rest of the flow to the agent, which runs it on the
// answer, or on the packet itself if there is none.
func (q *question) compileWith(c *actionCompiler, rest Actions) {
	answered := c.use(q.answered)
	request := Request{}
	request.IfAnswered = request.IfAnswered.Load(answered, of.Number(1))
	var err error
	switch q.name {
	case "put_dhcp_opts":
		request.Service = ServiceDHCPv4
		request.Parameters, err = q.options(offer.DHCPv4)
	case "put_dhcpv6_opts":
		request.Service = ServiceDHCPv6
		request.Parameters, err = q.options(offer.DHCPv6)
	case "put_nd_ra_opts":
		request.Service = ServiceRA
		request.Parameters, err = q.advertisement()
	default:
		c.need(IsUDP)
		request.Service = ServiceDNS
		request.IfAnswered = request.IfAnswered.Load(fromAgentBit, of.Number(1))
	}
	request.Actions, _ = c.nest(rest)
	if err != nil {
		c.err = err
	}
	c.out = c.out.Load(answered, of.Value{})
	c.ask(request, false)
}
