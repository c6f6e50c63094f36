package packetin

import (
	"encoding/binary"
	"fmt"
	"slices"

	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

func (s *Service) handle(conn bridge, p of.PacketIn) error {
	request, ok := lflow.ParseRequest(p.Userdata)
	if !ok || len(p.Packet) < ethernetHeader {
		return errMalformed
	}
	c := decode(p.Packet)
	from := portOf(&p, lflow.InportField)
	switch request.Service {
	case lflow.ServicePutARP, lflow.ServicePutND, lflow.ServicePutFDB:
		return s.learn(request.Service, p)
	case lflow.ServiceBindVirtual:
		return s.bindVirtual(from, request.Parameters)
	case lflow.ServiceActivate:
		return s.activate(from)
	case lflow.ServiceEvent:
		return s.raiseEvent(lflow.ParseEvent(request.Parameters))
	case lflow.ServiceEcho:
		return s.hearEcho(p.Packet)
	case lflow.ServiceLog:
		return s.logPacket(request.Parameters, c, p.Packet)
	case lflow.ServiceSnoop:
		return s.snoop(conn, from, p.Packet)
	case lflow.ServiceHealthy:
		return s.passToProbe(from, c)
	case lflow.ServiceBFD:
		return s.passToSession(from, c)
	case lflow.ServiceDHCPv4, lflow.ServiceDHCPv6, lflow.ServiceDNS, lflow.ServiceRA:
		// What gets no answer goes on as it is, perhaps to a real server.
		if reply := s.answer(request, from, c); reply != nil {
			return conn.Send(reply, slices.Concat(restore(p.Metadata), request.IfAnswered, request.Actions))
		}
		return conn.Send(p.Packet, append(restore(p.Metadata), request.Actions...))
	}
	reply, err := s.compose(conn, request, p, c)
	if err != nil || reply == nil {
		return err
	}
	return conn.Send(reply, append(restore(p.Metadata), request.Actions...))
}

func (s *Service) answer(request lflow.Request, from Port, c cause) (reply []byte) {
	var content []byte
	udp, isUDP := c.datagram()
	switch {
	case request.Service == lflow.ServiceRA:
		return answerSolicitation(c, request.Parameters)
	case !isUDP:
	case request.Service == lflow.ServiceDNS:
		content = s.answerDNS(from.Datapath, udp.Payload)
	case request.Service == lflow.ServiceDHCPv4 && c.src.Is4():
		content, c.dst = answerDHCPv4(udp.Payload, request.Parameters)
	case request.Service == lflow.ServiceDHCPv6:
		content = answerDHCPv6(udp.Payload, request.Parameters)
	}
	if content == nil {
		return nil
	}
	reply, err := c.refill(udp, content)
	if err != nil {
		return nil
	}
	return reply
}

func (s *Service) compose(conn bridge, request lflow.Request, p of.PacketIn, c cause) ([]byte, error) {
	switch request.Service {
	case lflow.ServiceARP, lflow.ServiceNS:
		if hop := s.nextHopOf(request.Service, &p); s.hold(conn, hop, p) {
			s.mu.Lock()
			s.solicited[hop] = true
			s.mu.Unlock()
			return solicit(c, hop.IP)
		}
		return nil, nil
	case lflow.ServiceNA, lflow.ServiceRouterNA:
		return advertise(c, request.Service == lflow.ServiceRouterNA)
	case lflow.ServiceICMP:
		if len(request.Parameters) == 2 {
			c.mtu = binary.BigEndian.Uint16(request.Parameters)
		}
		return complain(c)
	case lflow.ServiceReject:
		return reject(c)
	case lflow.ServiceTCPReset:
		return reset(c)
	case lflow.ServiceSCTPAbort:
		return abort(c)
	}
	return nil, fmt.Errorf("there is no service %d", request.Service)
}

// restore gives a new packet the logical place of the one that caused it.
func restore(metadata of.Match) (actions of.Actions) {
	for _, t := range metadata {
		if t.Field == lflow.DatapathField || t.Field == of.PacketMark || t.Field >= of.Reg(0) && t.Field <= of.Reg(15) {
			actions = actions.Set(t.Field, t.Value)
		}
	}
	return actions
}

func (p Port) as(field of.Field) of.Actions {
	return of.Actions(nil).Set(lflow.DatapathField, of.Number(p.Datapath)).Set(field, of.Number(p.Key))
}

// entering returns the actions by which a packet comes in by a port.
func entering(p Port, localOnly bool) of.Actions {
	actions := p.as(lflow.InportField)
	if localOnly {
		actions = actions.Load(lflow.LocalOnlyBit, of.Number(1))
	}
	return actions.Resubmit(lflow.Ingress.Table(0))
}

// leaving returns the actions by which a packet goes to a port, or a group's ports, on this host.
func leaving(p Port) of.Actions {
	return p.as(lflow.OutportField).Load(lflow.LocalOnlyBit, of.Number(1)).Resubmit(lflow.TableLocalOutput)
}

// sender returns a function that takes the result of making a packet. Duties
// repeat themselves, so a packet that cannot be sent is only logged.
func (s *Service) sender(actions of.Actions) func([]byte, error) {
	return func(packet []byte, err error) {
		if conn := s.conn.Load(); conn != nil && err == nil && packet != nil {
			err = conn.Send(packet, actions)
		}
		if err != nil {
			s.Log.Debug("cannot send a packet", "cause", err)
		}
	}
}
