package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
)

func serveHostname(args []string) error {
	flags := flag.NewFlagSet("serve-hostname", flag.ExitOnError)
	isTCP := flags.Bool("tcp", false, "serve TCP")
	isUDP := flags.Bool("udp", false, "serve UDP")
	isHTTP := flags.Bool("http", true, "must be false")
	port := flags.String("port", "", "the port")
	err := flags.Parse(args)
	if err != nil {
		return err
	}
	if *isHTTP || *isTCP == *isUDP {
		return errors.New("the stand-in needs --http=false, and either --tcp or --udp")
	}
	if *isTCP {
		return serveTCP(":" + *port)
	}
	return serveUDP(":" + *port)
}

func netexec(args []string) error {
	flags := flag.NewFlagSet("netexec", flag.ExitOnError)
	flags.String("http-port", "", "not served, as no case dials it")
	port := flags.String("udp-port", "", "the port")
	address := flags.String("udp-listen-addresses", "", "one address")
	err := flags.Parse(args)
	if err != nil {
		return err
	}
	return serveUDP(net.JoinHostPort(*address, *port))
}

// porter takes its port from the name of a variable.
func porter([]string) error {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		number, ok := strings.CutPrefix(name, "SERVE_SCTP_PORT_")
		if !ok {
			continue
		}
		port, err := strconv.ParseUint(number, 10, 16)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return serveSCTP(uint16(port))
	}
	return errors.New("no variable SERVE_SCTP_PORT_n is set")
}

func serveTCP(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		// The handshake is all that a client waits for.
		conn.Close()
	}
}

func serveUDP(address string) error {
	conn, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	buffer := make([]byte, 1500)
	for {
		n, client, err := conn.ReadFrom(buffer)
		if err != nil {
			return err
		}
		_, err = conn.WriteTo(buffer[:n], client)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}
