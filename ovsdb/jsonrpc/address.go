package jsonrpc

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// defaultPort is OVSDB's port at IANA.
const defaultPort = "6640"

// Remote is a server to connect to: unix:PATH, tcp:HOST[:PORT] or ssl:HOST[:PORT],
// with an IPv6 address in brackets.
type Remote struct{ network, address string }

// ParseRemote parses one remote.
func ParseRemote(text string) (Remote, error) {
	network, rest, _ := strings.Cut(text, ":")
	switch {
	case network == "unix" && rest != "":
		return Remote{network, rest}, nil
	case (network == "tcp" || network == "ssl") && rest != "":
		address, err := parseHostPort(rest)
		if err != nil {
			return Remote{}, fmt.Errorf("remote %q: %w", text, err)
		}
		return Remote{network, address}, nil
	}
	return Remote{}, fmt.Errorf("remote %q: expected unix:PATH, tcp:HOST:PORT or ssl:HOST:PORT", text)
}

// ParseRemotes parses the members of a cluster. Each text may itself be a list
// with commas.
func ParseRemotes(texts ...string) ([]Remote, error) {
	var remotes []Remote
	for text := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		remote, err := ParseRemote(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		remotes = append(remotes, remote)
	}
	return remotes, nil
}

func (r Remote) String() string { return r.network + ":" + r.address }

// TLS reports whether the caller must follow Dial with a handshake.
func (r Remote) TLS() bool { return r.network == "ssl" }

func parseHostPort(text string) (string, error) {
	if !strings.Contains(text, ":") || strings.HasSuffix(text, "]") {
		text += ":" + defaultPort
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil || host == "" {
		return "", fmt.Errorf("expected HOST:PORT, with an IPv6 address in brackets, found %q", text)
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", fmt.Errorf("port %q is not a number from 1 to 65535", port)
	}
	return net.JoinHostPort(host, port), nil
}

// Endpoint is a place to listen at: punix:PATH, ptcp:[PORT][:IP] or pssl:[PORT][:IP],
// with an IPv6 address in brackets. Without an IP it is every IPv4 address.
type Endpoint struct {
	Path string         // of a Unix socket
	TCP  netip.AddrPort // if Path is empty
	// TLS means that the caller must follow Accept with a handshake.
	TLS bool
}

// IsExposed reports whether other hosts could connect without proving who they are.
func (e Endpoint) IsExposed() bool { return e.Path == "" && !e.TLS && !e.TCP.Addr().IsLoopback() }

// ParseEndpoint parses one endpoint.
func ParseEndpoint(text string) (Endpoint, error) {
	network, rest, found := strings.Cut(text, ":")
	switch {
	case network == "punix" && rest != "":
		return Endpoint{Path: rest}, nil
	case (network == "ptcp" || network == "pssl") && found:
		address, err := parsePortIP(rest)
		if err != nil {
			return Endpoint{}, fmt.Errorf("listener %q: %w", text, err)
		}
		return Endpoint{TCP: address, TLS: network == "pssl"}, nil
	}
	return Endpoint{}, fmt.Errorf("listener %q: expected punix:PATH, ptcp:PORT[:IP] or pssl:PORT[:IP]", text)
}

func (e Endpoint) String() string {
	network := "ptcp"
	if e.TLS {
		network = "pssl"
	}
	switch ip := e.TCP.Addr(); {
	case e.Path != "":
		return "punix:" + e.Path
	case ip.Is6():
		return fmt.Sprintf("%s:%d:[%s]", network, e.TCP.Port(), ip)
	default:
		return fmt.Sprintf("%s:%d:%s", network, e.TCP.Port(), ip)
	}
}

func parsePortIP(text string) (netip.AddrPort, error) {
	port, ip, _ := strings.Cut(text, ":")
	if port == "" {
		port = defaultPort
	}
	if ip == "" {
		ip = "0.0.0.0"
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return netip.AddrPort{}, fmt.Errorf("port %q is not a number from 0 to 65535", port)
	}
	address, err := netip.ParseAddrPort(ip + ":" + port)
	if err != nil {
		return address, fmt.Errorf("%q is not an IPv4 address, or an IPv6 address in brackets", ip)
	}
	return address, nil
}
