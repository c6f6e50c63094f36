package packetin

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/insomniacslk/dhcp/iana"

	"kiln/datapath/offer"
)

// chooseBootFile lets a client that is not iPXE yet load that first.
func chooseBootFile(options map[uint8][]byte, code uint8, isIPXE bool) {
	if other, ok := options[offer.OtherBootFile]; ok && !isIPXE {
		options[code] = other
	}
	delete(options, offer.OtherBootFile)
}

// answerDHCPv4 returns the reply, if there is one, and where it goes.
func answerDHCPv4(content, parameters []byte) (_ []byte, to netip.Addr) {
	options := offer.Options(parameters)
	offered := addrOf(options[offer.OfferedAddress])
	request, err := dhcpv4.FromBytes(content)
	if err != nil || request.OpCode != dhcpv4.OpcodeBootRequest || !offered.Is4() {
		return nil, to
	}
	kind := replyTo(request, offered)
	reply, err := dhcpv4.NewReplyFromRequest(request, dhcpv4.WithMessageType(kind))
	if err != nil || kind == dhcpv4.MessageTypeNone {
		return nil, to
	}
	server := dhcpv4.OptionServerIdentifier.Code()
	to = offered
	if kind == dhcpv4.MessageTypeNak || request.IsBroadcast() {
		to = addrOf(net.IPv4bcast.To4())
	}
	if kind == dhcpv4.MessageTypeNak {
		reply.Options[server] = options[server]
		return reply.ToBytes(), to
	}
	if next := options[offer.NextServer]; len(next) == net.IPv4len {
		reply.ServerIPAddr = next
	}
	chooseBootFile(options, dhcpv4.OptionBootfileName.Code(), request.Options.Has(dhcpv4.OptionEtherboot))
	for code, value := range options {
		reply.Options[code] = value
	}
	delete(reply.Options, offer.OfferedAddress)
	delete(reply.Options, offer.NextServer)
	reply.ClientIPAddr = request.ClientIPAddr
	if request.MessageType() != dhcpv4.MessageTypeInform {
		reply.YourIPAddr = offered.AsSlice()
		return reply.ToBytes(), to
	}
	// A client that only asks for settings gets no lease (RFC 2131, 4.3.5).
	for _, code := range []dhcpv4.OptionCode{
		dhcpv4.OptionIPAddressLeaseTime, dhcpv4.OptionRenewTimeValue, dhcpv4.OptionRebindingTimeValue,
	} {
		reply.Options.Del(code)
	}
	return reply.ToBytes(), to
}

func replyTo(request *dhcpv4.DHCPv4, offered netip.Addr) dhcpv4.MessageType {
	switch request.MessageType() {
	case dhcpv4.MessageTypeDiscover:
		return dhcpv4.MessageTypeOffer
	case dhcpv4.MessageTypeInform:
		return dhcpv4.MessageTypeAck
	case dhcpv4.MessageTypeRequest:
		wanted := request.RequestedIPAddress()
		if wanted == nil {
			wanted = request.ClientIPAddr
		}
		if wanted.Equal(offered.AsSlice()) {
			return dhcpv4.MessageTypeAck
		}
		return dhcpv4.MessageTypeNak
	}
	return dhcpv4.MessageTypeNone
}

func answerDHCPv6(content, parameters []byte) []byte {
	options := offer.Options(parameters)
	request, err := dhcpv6.MessageFromBytes(content)
	if err != nil {
		return nil
	}
	reply := &dhcpv6.Message{MessageType: dhcpv6.MessageTypeReply, TransactionID: request.TransactionID}
	switch request.MessageType {
	case dhcpv6.MessageTypeSolicit:
		reply.MessageType = dhcpv6.MessageTypeAdvertise
	case dhcpv6.MessageTypeRequest, dhcpv6.MessageTypeRenew, dhcpv6.MessageTypeRebind, dhcpv6.MessageTypeInformationRequest:
	case dhcpv6.MessageTypeConfirm, dhcpv6.MessageTypeDecline, dhcpv6.MessageTypeRelease:
		reply.AddOption(&dhcpv6.OptStatusCode{StatusCode: iana.StatusSuccess})
	default:
		return nil
	}
	if client := request.GetOneOption(dhcpv6.OptionClientID); client != nil {
		reply.AddOption(client)
	} else if request.MessageType != dhcpv6.MessageTypeInformationRequest {
		return nil
	}
	isIPXE := slices.ContainsFunc(request.Options.UserClasses(), func(class []byte) bool { return bytes.Equal(class, []byte("iPXE")) })
	chooseBootFile(options, uint8(dhcpv6.OptionBootfileURL), isIPXE)
	for code := range uint8(255) {
		if value, ok := options[code]; ok {
			if option := optionV6(request, dhcpv6.OptionCode(code), value); option != nil {
				reply.AddOption(option)
			}
		}
	}
	return reply.ToBytes()
}

// optionV6 returns nil for an option that the request does not call for.
func optionV6(request *dhcpv6.Message, code dhcpv6.OptionCode, value []byte) dhcpv6.Option {
	const forever = (1<<32 - 1) * time.Second
	switch code {
	case dhcpv6.OptionServerID:
		return dhcpv6.OptServerID(&dhcpv6.DUIDLL{HWType: iana.HWTypeEthernet, LinkLayerAddr: value})
	case dhcpv6.OptionIAAddr:
		asked := request.Options.OneIANA()
		if asked == nil || request.MessageType == dhcpv6.MessageTypeRelease || request.MessageType == dhcpv6.MessageTypeInformationRequest {
			return nil
		}
		lease := &dhcpv6.OptIANA{IaId: asked.IaId, T1: forever, T2: forever}
		lease.Options.Add(&dhcpv6.OptIAAddress{IPv6Addr: value, PreferredLifetime: forever, ValidLifetime: forever})
		return lease
	case dhcpv6.OptionDomainSearchList:
		value, _ = offer.AppendDomains(nil, string(value))
	case dhcpv6.OptionFQDN:
		const noUpdates = 4
		if request.GetOneOption(code) == nil {
			return nil
		}
		value = append([]byte{noUpdates}, value...)
	}
	return &dhcpv6.OptionGeneric{OptionCode: code, OptionData: value}
}
