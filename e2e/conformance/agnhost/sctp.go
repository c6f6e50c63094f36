package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
)

// Many kernels have no SCTP sockets. So the first two packets of a handshake (RFC 9260, section 5.1) go over raw IPv4 sockets.
// That is one packet in each direction, which is all that a policy decides on.
const (
	rawSCTP = "ip4:132"

	chunkInit    = 1
	chunkInitAck = 2

	headerLength = 12
	initLength   = 20
)

// A handshake is a packet with one INIT or INIT ACK chunk.
type handshake struct {
	chunk               byte
	source, destination uint16
	// verificationTag repeats the other side's initiateTag, and is zero in an INIT.
	verificationTag, initiateTag uint32
}

func (h handshake) marshal() []byte {
	var parameters []byte
	if h.chunk == chunkInitAck {
		parameters = []byte{0, 7, 0, 8, 'k', 'i', 'l', 'n'} // the state cookie, which is mandatory
	}
	be := binary.BigEndian
	packet := be.AppendUint16(nil, h.source)
	packet = be.AppendUint16(packet, h.destination)
	packet = be.AppendUint32(packet, h.verificationTag)
	packet = be.AppendUint32(packet, 0) // the checksum
	packet = append(packet, h.chunk, 0)
	packet = be.AppendUint16(packet, uint16(initLength+len(parameters)))
	packet = be.AppendUint32(packet, h.initiateTag)
	packet = be.AppendUint32(packet, 1<<16) // the receiver's window
	packet = be.AppendUint16(packet, 1)     // outbound streams
	packet = be.AppendUint16(packet, 1)     // inbound streams
	packet = be.AppendUint32(packet, 1)     // the first sequence number
	packet = append(packet, parameters...)
	binary.LittleEndian.PutUint32(packet[8:], checksum(packet))
	return packet
}

// checksum takes the packet's own as zero.
func checksum(packet []byte) uint32 {
	table := crc32.MakeTable(crc32.Castagnoli)
	sum := crc32.Checksum(packet[:8], table)
	sum = crc32.Update(sum, table, make([]byte, 4))
	return crc32.Update(sum, table, packet[headerLength:])
}

// receive waits for a packet whose checksum is right, as a real peer would, so a translation that spoils it is noticed.
func receive(conn *net.IPConn) (h handshake, from, to net.IP, err error) {
	buffer := make([]byte, 1500)
	for {
		// Unlike ReadFrom, Read keeps the IP header.
		n, err := conn.Read(buffer)
		if err != nil {
			return handshake{}, nil, nil, err
		}
		packet := buffer[4*int(buffer[0]&0xf) : n]
		if len(packet) < headerLength+initLength || binary.LittleEndian.Uint32(packet[8:]) != checksum(packet) {
			continue
		}
		be := binary.BigEndian
		h = handshake{
			source: be.Uint16(packet), destination: be.Uint16(packet[2:]), verificationTag: be.Uint32(packet[4:]),
			chunk: packet[headerLength], initiateTag: be.Uint32(packet[headerLength+4:]),
		}
		return h, buffer[12:16], buffer[16:20], nil
	}
}

func newTag() uint32 { return rand.Uint32() | 1 }

func serveSCTP(port uint16) error {
	conn, err := net.ListenIP(rawSCTP, nil)
	if err != nil {
		return err
	}
	for {
		request, client, dialled, err := receive(conn)
		if err != nil {
			return err
		}
		if request.chunk != chunkInit || request.destination != port {
			continue
		}
		answer := handshake{
			chunk: chunkInitAck, source: port, destination: request.source, verificationTag: request.initiateTag, initiateTag: newTag(),
		}
		err = sendFrom(dialled, client, answer)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

// sendFrom names the source, as a host has several addresses.
func sendFrom(source, destination net.IP, h handshake) error {
	conn, err := net.DialIP(rawSCTP, &net.IPAddr{IP: source}, &net.IPAddr{IP: destination})
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write(h.marshal())
	return err
}

func dialSCTP(ctx context.Context, server netip.AddrPort) error {
	conn, err := net.DialIP(rawSCTP, nil, &net.IPAddr{IP: server.Addr().AsSlice()})
	if err != nil {
		return err
	}
	defer conn.Close()
	const firstEphemeral, ephemerals = 32768, 28232
	port := firstEphemeral + rand.N[uint16](ephemerals)
	request := handshake{chunk: chunkInit, source: port, destination: server.Port(), initiateTag: newTag()}
	err = send(ctx, conn, request.marshal())
	if err != nil {
		return err
	}
	for {
		answer, _, _, err := receive(conn)
		if err != nil {
			return err
		}
		hasOurPorts := answer.source == request.destination && answer.destination == request.source
		if answer.chunk == chunkInitAck && answer.verificationTag == request.initiateTag && hasOurPorts {
			return nil
		}
	}
}
