package remote

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"kiln/agent/objects"
)

var errWhichZone = errors.New("in zones each Node has databases of its own: name one with --node")

// nodeFor returns the Node on which a request runs, or nothing for a central Pod.
func (s *Server) nodeFor(r Request) (string, error) {
	place := commands[r.Command].place
	switch {
	case s.Node != "" && r.Node != "" && r.Node != s.Node:
		return "", fmt.Errorf("the request for the Node %s has come to %s", r.Node, s.Node)
	case s.Node != "":
		return s.Node, nil
	case r.Node != "":
		return r.Node, nil
	case place == onPod:
		return s.nodeOfPod(r.Args[0])
	case r.Command == "flows" && len(r.Args) == 0:
		return "", errors.New("name the Node whose flows you want")
	case !s.HasZones, place == onCentre, place == onArgument && len(r.Args) == 0:
		return "", nil
	case place == onArgument:
		return s.nodeOfChassis(r.Args[0]), nil
	case place == onSource:
		return s.nodeOfTrace(r)
	}
	return "", errWhichZone
}

func (s *Server) nodeOfPod(path string) (string, error) {
	namespace, name, _ := strings.Cut(path, "/")
	pod := s.View().Pod(namespace, name)
	switch {
	case pod == nil:
		return "", fmt.Errorf("%s: there is no such Pod", path)
	case pod.Spec.HostNetwork:
		return "", fmt.Errorf("%s: the Pod uses its host's network, and has no interface of its own", path)
	case pod.Spec.NodeName == "":
		return "", fmt.Errorf("%s: the Pod is on no Node yet", path)
	}
	return pod.Spec.NodeName, nil
}

// nodeOfChassis also takes the name of a Node.
func (s *Server) nodeOfChassis(name string) string {
	view := s.View()
	if view.Node(name) != nil {
		return name
	}
	for _, node := range objects.ListOf[*objects.Node](view, objects.KindNode) {
		if node.Annotations[objects.AnnotationChassis] == name {
			return node.Name
		}
	}
	return name
}

// nodeOfTrace returns the zone of the source, or else the one by which a client from outside comes.
func (s *Server) nodeOfTrace(r Request) (string, error) {
	ends := r.Args[:min(len(r.Args), 2)]
	for i, end := range ends {
		node := s.nodeOfEnd(end)
		if node != "" {
			return node, nil
		}
		if r.Flags["via"] != "" {
			return r.Flags["via"], nil
		}
		_, notAnAddress := netip.ParseAddr(end)
		if i == 0 && notAnAddress != nil {
			return "", fmt.Errorf("%.80q is no Pod, Node or address, and %w", end, errWhichZone)
		}
	}
	return "", errWhichZone
}

func (s *Server) nodeOfEnd(end string) string {
	view := s.View()
	name, isNode := strings.CutPrefix(end, "node/")
	if isNode && view.Node(name) != nil {
		return name
	}
	ip, err := netip.ParseAddr(end)
	if err == nil {
		return nodeOfAddress(view, ip)
	}
	for _, path := range []string{end, strings.TrimPrefix(end, "pod/"), objects.DefaultNamespace + "/" + strings.TrimPrefix(end, "pod/")} {
		namespace, name, _ := strings.Cut(path, "/")
		pod := view.Pod(namespace, name)
		if pod != nil {
			return pod.Spec.NodeName
		}
	}
	return ""
}

func nodeOfAddress(view objects.View, ip netip.Addr) string {
	for _, pod := range objects.ListOf[*objects.Pod](view, objects.KindPod) {
		if slices.Contains(strings.Split(pod.Annotations[objects.AnnotationIPAddress], ","), ip.String()) {
			return pod.Spec.NodeName
		}
	}
	for _, node := range objects.ListOf[*objects.Node](view, objects.KindNode) {
		if slices.Contains(node.AllAddresses(), ip) {
			return node.Name
		}
	}
	return ""
}

// relay passes the request on as it came, as the node Pod believes only the Ticket.
func (s *Server) relay(ctx context.Context, w http.ResponseWriter, j job, name string) error {
	response, err := s.callNode(ctx, name, j.body)
	_ = s.use(ctx, j) // another client may have written over it by now
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("on %s: %w", name, failureIn(response))
		if response.Header.Get(verdictHeader) == tryAgain {
			return passing{err}
		}
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = io.Copy(flushed{w}, response.Body) // the client knows an answer that lacks its end
	return nil
}

func (s *Server) callNode(ctx context.Context, name string, body []byte) (*http.Response, error) {
	const dialPatience = 3 * time.Second
	node := s.View().Node(name)
	if node == nil {
		return nil, fmt.Errorf("there is no Node %.80q", name)
	}
	if len(node.Addresses()) == 0 {
		return nil, fmt.Errorf("the Node %s has no address", name)
	}
	at := netip.AddrPortFrom(node.Addresses()[0], s.NodePort).String()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+at+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialPatience}).DialContext, DisableKeepAlives: true,
		TLSHandshakeTimeout: dialPatience, ResponseHeaderTimeout: 2 * apiPatience, MaxResponseHeaderBytes: largestHeader,
		// As on the way from the API server, TLS only hides the command line from those who listen.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS13},
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("kiln on %s does not answer, so its Pod is down or TCP %d is blocked: %w", name, s.NodePort, err)
	}
	return response, nil
}
