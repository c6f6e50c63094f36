package vpcprobe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"kiln/agent/objects"
)

const (
	mostConnections = 4096
	// longestProbe is for a kubelet that has not given up first.
	longestProbe  = time.Minute
	mostRedirects = 10
)

type connKey struct{}

// serve starts a server that ends with ctx, and returns its address.
func (s *service) serve(ctx context.Context, address string, serving *sync.WaitGroup) (netip.AddrPort, error) {
	settings, err := throwawayTLS()
	if err != nil {
		return netip.AddrPort{}, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	server := &http.Server{
		Handler: http.HandlerFunc(s.answer), ReadHeaderTimeout: 5 * time.Second, ErrorLog: silence(),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn.LocalAddr())
		},
	}
	server.SetKeepAlivesEnabled(false)
	serving.Go(func() {
		defer context.AfterFunc(ctx, func() { server.Close() })()
		_ = server.Serve(netutil.LimitListener(redirectedListener{listener.(*net.TCPListener), settings}, mostConnections))
	})
	return listener.Addr().(*net.TCPAddr).AddrPort(), nil
}

func silence() *log.Logger { return slog.NewLogLogger(slog.DiscardHandler, slog.LevelError) }

// answer passes a probe that any of the Pods passes for which it may be meant.
func (s *service) answer(w http.ResponseWriter, request *http.Request) {
	conn := request.Context().Value(connKey{}).(*dialled)
	checks := checksFor((*s.targets.Load())[conn.at], conn.scheme, request)
	if len(checks) == 0 {
		http.Error(w, "kiln passes only the kubelet's probes to a Pod of a custom Vpc", http.StatusForbidden)
		return
	}
	ctx, cancel := context.WithTimeout(request.Context(), longestProbe)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	verdicts := make(chan int, len(checks))
	for _, c := range checks {
		running.Go(func() { verdicts <- s.run(ctx, c, conn.at, request.UserAgent()) })
	}
	verdict := http.StatusBadGateway
	for range checks {
		if verdict = <-verdicts; verdict == http.StatusOK {
			break
		}
	}
	w.WriteHeader(verdict)
}

// A check is one HTTP probe of one Pod.
type check struct {
	pod pod
	objects.Probe
}

// urlOf reads a probe's path as the kubelet does.
func urlOf(probe objects.Probe, at netip.AddrPort) string {
	u, err := url.Parse(probe.Path)
	if err != nil {
		u = &url.URL{Path: probe.Path}
	}
	u.Scheme, u.Host = string(probe.Scheme), at.String()
	return u.String()
}

// checksFor returns the probes that a request could be, and of those the ones with the most headers of their own.
func checksFor(t target, scheme objects.ProbeScheme, request *http.Request) (checks []check) {
	for _, s := range t {
		for _, probe := range s.probes {
			u, err := url.Parse(urlOf(probe, netip.AddrPortFrom(netip.IPv4Unspecified(), probe.Port)))
			isMissing := func(h objects.Header) bool { return !hasHeader(request, h) }
			isAlike := err == nil && probe.Scheme == scheme && u.RequestURI() == request.RequestURI
			if !isAlike || slices.ContainsFunc(probe.Headers, isMissing) {
				continue
			}
			isRepeated := slices.ContainsFunc(checks, func(c check) bool { return c.pod == s.pod && len(c.Headers) >= len(probe.Headers) })
			if !isRepeated && request.Method == http.MethodGet {
				checks = append(checks, check{s.pod, probe})
			}
		}
	}
	most := 0
	for _, c := range checks {
		most = max(most, countOf(c.Headers))
	}
	return slices.DeleteFunc(checks, func(c check) bool { return countOf(c.Headers) < most })
}

// countOf leaves out what any request has, by which a tenant could otherwise take the place of another's probe.
func countOf(headers []objects.Header) int {
	usual := []string{"User-Agent", "Accept", "Host", "Connection", "Accept-Encoding"}
	names := map[string]bool{}
	for _, h := range headers {
		if name := http.CanonicalHeaderKey(h.Name); h.Value != "" && !slices.Contains(usual, name) {
			names[name+":"+h.Value] = true
		}
	}
	return len(names)
}

func hasHeader(request *http.Request, h objects.Header) bool {
	if http.CanonicalHeaderKey(h.Name) == "Host" {
		return request.Host == h.Value
	}
	return h.Value == "" || slices.Contains(request.Header.Values(h.Name), h.Value)
}

// run returns 200 if the kubelet would take the Pod's answer for a success, and otherwise a status that it takes for a failure.
func (s *service) run(ctx context.Context, c check, at netip.AddrPort, agent string) int {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, urlOf(c.Probe, at), nil)
	if err != nil {
		return http.StatusBadRequest
	}
	request.Header = headersOf(c.Probe, agent)
	request.Host = request.Header.Get("Host")
	response, err := s.clientFor(ctx, c.pod, at.Addr()).Do(request)
	if err != nil {
		return http.StatusBadGateway
	}
	defer response.Body.Close()
	const readByKubelet = 10 << 10
	_, err = io.Copy(io.Discard, io.LimitReader(response.Body, readByKubelet))
	switch {
	case err != nil || response.StatusCode < http.StatusOK:
		return http.StatusBadGateway
	case response.StatusCode < http.StatusBadRequest:
		return http.StatusOK
	}
	return response.StatusCode
}

// headersOf takes nothing from the request but the kubelet's version.
func headersOf(probe objects.Probe, agent string) http.Header {
	header := http.Header{}
	for _, h := range probe.Headers {
		header.Add(h.Name, h.Value)
	}
	var major, minor int
	_, _ = fmt.Sscanf(agent, "kube-probe/%d.%d", &major, &minor)
	for name, value := range map[string]string{"User-Agent": fmt.Sprintf("kube-probe/%d.%d", major, minor), "Accept": "*/*"} {
		if header[name] == nil {
			header.Set(name, value)
		}
	}
	return header
}

// clientFor follows redirects only within the Pod, as the kubelet does.
func (s *service) clientFor(ctx context.Context, p pod, ip netip.Addr) *http.Client {
	const longestHeader = 64 << 10
	transport := &http.Transport{
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: longestHeader,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // the kubelet checks no certificate either
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			to, err := netip.ParseAddrPort(address)
			if err != nil {
				return nil, err
			}
			return s.pods.dial(ctx, p, netip.AddrPortFrom(ip, to.Port()))
		},
	}
	return &http.Client{Transport: transport, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if next.URL.Hostname() != ip.String() {
			return http.ErrUseLastResponse
		}
		if len(earlier) >= mostRedirects {
			return errors.New("too many redirects")
		}
		return nil
	}}
}
