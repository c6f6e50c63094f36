package lflow

import "strings"

// EmptyBalancer is the only type of Controller_Event.
const EmptyBalancer = "empty_lb_backends"

// An Event tells whoever manages the network that a VIP without backends was asked for.
type Event struct{ VIP, Protocol, Balancer string }

func (e *Event) appendAction(b []byte) []byte {
	b = appendQuoted(append(b, "trigger_event(event = "...), EmptyBalancer)
	b = appendString(append(b, ", vip = "...), e.VIP, true)
	b = appendQuoted(append(b, ", protocol = "...), e.Protocol)
	return append(appendQuoted(append(b, ", load_balancer = "...), e.Balancer), ')')
}

func (p *parser) event() Action {
	e := &Event{}
	p.settings(func(key string) {
		switch value := p.quoted(); {
		case key == "vip":
			e.VIP = value
		case key == "protocol":
			e.Protocol = value
		case key == "load_balancer":
			e.Balancer = value
		case key != "event" || value != EmptyBalancer:
			p.fail("trigger_event has no setting %s = %q", key, value)
		}
	})
	return e
}

func (e *Event) compile(c *actionCompiler) {
	c.ask(Request{Service: ServiceEvent, Parameters: []byte(e.Protocol + " " + e.Balancer + " " + e.VIP)}, false)
}

// ParseEvent reads the parameters of ServiceEvent.
func ParseEvent(parameters []byte) Event {
	parts := append(strings.SplitN(string(parameters), " ", 3), "", "")
	return Event{Protocol: parts[0], Balancer: parts[1], VIP: parts[2]}
}
