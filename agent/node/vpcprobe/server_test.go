package vpcprobe

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"kiln/agent/objects"
)

func probed(name string, probes ...objects.Probe) subject {
	return subject{pod{key: objects.PodKey("ns", name)}, probes}
}

func get(path string, headers ...objects.Header) objects.Probe {
	return objects.Probe{Scheme: objects.HTTPProbe, Port: 80, Path: path, Headers: headers}
}

func TestARequestRunsOnlyTheProbesThatItCouldBe(t *testing.T) {
	marked := objects.Header{Name: "x-pod", Value: "marked"}
	all := target{
		probed("plain", get("health")), probed("marked", get("/health", marked)), probed("query", get("/health?full=1")),
		probed("greedy", get("/health", objects.Header{Name: "Accept", Value: "*/*"}, objects.Header{Name: "X-None"})),
	}
	for _, each := range []struct{ method, path, header, want string }{
		{http.MethodGet, "/health", "", "plain,greedy"},
		{http.MethodGet, "/health", "marked", "marked"},
		{http.MethodGet, "/health?full=1", "", "query"},
		{http.MethodGet, "/secret", "", ""},
		{http.MethodPost, "/health", "", ""},
	} {
		request := httptest.NewRequest(each.method, each.path, nil)
		request.Header.Set("Accept", "*/*")
		request.Header.Set("X-Pod", each.header)
		var names []string
		for _, c := range checksFor(all, objects.HTTPProbe, request) {
			names = append(names, c.pod.key.Name)
		}
		if got := strings.Join(names, ","); got != each.want {
			t.Errorf("%+v runs the probes of %q", each, got)
		}
	}
}

func TestNoTenantClosesAnothersPort(t *testing.T) {
	at := netip.MustParseAddrPort("10.1.0.5:80")
	dead := probed("dead", objects.Probe{Scheme: objects.TCPProbe, Port: 80})
	watch := portWatch{{dead.pod, at}: {isOpen: false}}
	if watch.mayConnect(at, target{dead}) || !watch.mayConnect(at, target{dead, probed("web", get("/"))}) {
		t.Error("a closed port passes, or keeps another Pod's probe from being run")
	}
}
