package operations

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	json "github.com/go-json-experiment/json/v1"
	"go.yaml.in/yaml/v3"

	"kiln/e2e/eventually"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/ovsdb/trust"
)

func TestAStuckRoleStarvesTheWatchdog(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Host("solo").WithOVS()
	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: h.Path("notify")})
	l.Check(err)
	defer systemd.Close()
	hears := func(holds func(message string) bool) {
		t.Helper()
		l.Check(systemd.SetDeadline(time.Now().Add(time.Minute)))
		for buffer := make([]byte, 1024); ; {
			size, err := systemd.Read(buffer)
			l.Check(err)
			if holds(string(buffer[:size])) {
				return
			}
		}
	}
	isFedAndReady := func(message string) bool { return message == "WATCHDOG=1\nSTATUS=ready" }
	h.KilnEnv = []string{"NOTIFY_SOCKET=" + h.Path("notify"), "WATCHDOG_USEC=2000000"}
	h.StartKiln("--role=all")
	hears(func(message string) bool { return message == "READY=1" })
	hears(isFedAndReady)

	h.VSwitchd.Signal(syscall.SIGSTOP)
	hears(func(message string) bool {
		return strings.HasPrefix(message, "STATUS=the role node has been in one round")
	})
	eventually.True(t, "/healthz says so", func() bool {
		return strings.Contains(fixture.Scrape(l, h, "/healthz"), "the role node has been in one round")
	})
	h.VSwitchd.Signal(syscall.SIGCONT)
	hears(isFedAndReady)
	fixture.ExpectText(t, fixture.Scrape(l, h, "/healthz"), "ok")

	t.Log("ovn-appctl")
	fixture.ExpectText(t, h.Stock("ovn-appctl -t ovn-controller version"), "kiln")
	fixture.ExpectText(t, h.Stock("ovn-appctl -t ovn-northd status"), "Status: active")
	if got := h.Stock("ovn-appctl -t %s connection-status", h.Path("ovn-controller.ctl")); got != "connected" {
		t.Errorf("got %q", got)
	}
	flows := h.Flows()
	h.Stock("ovn-appctl -t ovn-controller exit")
	hears(func(message string) bool { return message == "STOPPING=1" })
	l.Await(func() error {
		if !strings.Contains(h.Agent.Log(), "msg=stopped") {
			return fmt.Errorf("it still runs")
		}
		return nil
	})
	if h.Flows() != flows {
		t.Error("the flows have changed")
	}
}

func TestAReloadAppliesAllOrNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h, pki := l.Host("solo").WithOVS(), l.Dir+"/pki"
	l.Run(lab.Binary(), "pki", "init", "--dir", pki)
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "--central", "solo")
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "--central", "--days=3", "brief")
	settings := func(certificate, more string) string {
		f := trust.FilesOf(pki, certificate)
		return fmt.Sprintf("role: all\ntls-cert: %s\ntls-key: %s\ntls-ca: %s\n%s", f.Cert, f.Key, f.CA, more)
	}
	// It waits for a kiln that has not started.
	fixture.ExpectText(t, refusal(t, h, "status --wait --timeout 300ms"), "not running here")
	h.StartKiln("--config", h.Write("kiln.yaml", settings("solo", "log-level: error\n")))
	h.Kiln("status --wait")
	fixture.ExpectText(t, refusal(t, h, "status --wait=Sunshine"), "expected one of BridgeConnected")

	manifests := "manifests: " + filepath.Dir(h.Write("new/a.yaml", fixture.Object("Vpc", "fresh", ""))) + "\n"
	h.Write("kiln.yaml", settings("missing", manifests))
	fixture.ExpectText(t, refusal(t, h, "reload"), "the old settings stay in force", "missing.crt")
	h.Write("kiln.yaml", settings("brief", manifests+"log-level: loud\n"))
	h.Agent.Signal(syscall.SIGHUP)
	h.AwaitOutput("status", `log-level: expected debug, info, warn or error, not "loud"`)
	if all := h.Kiln("get vpcs") + h.Kiln("diagnose") + h.Agent.Log(); strings.Contains(all, "fresh") ||
		strings.Contains(all, "certificate ends") || strings.Contains(all, "INFO") {
		t.Errorf("a part has been applied:\n%s", all)
	}

	h.Write("kiln.yaml", settings("brief", manifests+"http-addr: 127.0.0.1:1\n"))
	fixture.ExpectText(t, h.Kiln("reload"), "only at the next start: http-addr")
	h.AwaitOutput("get vpcs", "fresh")
	fixture.ExpectText(t, h.Agent.Log(), "INFO msg=\"reloaded the settings\"")
	fixture.ExpectText(t, h.Kiln("diagnose"), "warning: brief: its certificate ends at")
	h.Write("new/a.yaml", "kind: [")
	fixture.ExpectText(t, refusal(t, h, "reload"), "a.yaml:1")
	fixture.ExpectText(t, h.Kiln("get vpcs"), "fresh")
}

func TestTheDashboardAndTheAlertsUseMetricsThatExist(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	a, b, pki := l.Host("a").WithOVS(), l.Host("b").WithOVS(), l.Dir+"/pki"
	l.Run(lab.Binary(), "pki", "init", "--dir", pki)
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "--central", "a", "b")
	b.Itself().Serve(80)
	a.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, "a"), "--role=all", "--encap-ip", a.TunnelIP, "--sb-listen=pssl:6642",
		fmt.Sprintf("--probe-targets=tcp:%s:80,tcp:%[1]s:81,icmp:%[1]s,dns:example.com@%[1]s", b.Address))...)
	b.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, "b"), "--role=node", "--encap-ip", b.TunnelIP, "--sb=ssl:"+a.Address+":6642")...)
	b.ServeDNS()
	a.AwaitReady()
	a.Attach("guest", "")
	for _, answered := range []string{
		`overlay",target="b`, `overlay-full",target="b`, `underlay",target="b`, `tcp",target=".*:80`, `icmp",target=".*`, `dns",target=".*`,
	} {
		fixture.AwaitMetric(l, a, `kiln_probe_latency_seconds\{path="`+answered+`"\} .*`)
	}
	fixture.AwaitMetric(l, a, `kiln_probe_lost_total\{path="tcp",target=".*:81"\} [1-9].*`)
	fixture.AwaitMetric(l, a, `kiln_subnet_addresses_used\{family="IPv4",subnet="ovn-default"\} 1`)
	fixture.AwaitMetric(l, a, `kiln_ovs_interface_packets\{direction="tx",type="geneve"\} [1-9].*`)

	read := func(path string) []byte {
		text, err := os.ReadFile(path)
		l.Check(err)
		return text
	}
	exported, alerts, dashboard := fixture.Scrape(l, a, "/metrics"), read("../../../config/monitoring/alerts.yaml"),
		read("../../../config/monitoring/dashboard.json")
	l.Check(yaml.Unmarshal(alerts, new(yaml.Node)))
	l.Check(json.Unmarshal(dashboard, new(json.RawMessage)))
	used := regexp.MustCompile(`\b(?:kiln|process)_\w+`).FindAllString(string(alerts)+string(dashboard), -1)
	for _, name := range used {
		if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(exported) {
			t.Errorf("%s is not exported", name)
		}
	}
	manual := string(read("../../../docs/reference/metrics.md"))
	for _, declared := range regexp.MustCompile(`# TYPE (kiln_\w+)`).FindAllStringSubmatch(exported, -1) {
		if !strings.Contains(manual, "`"+declared[1]) {
			t.Errorf("the manual lacks %s", declared[1])
		}
	}
	if len(used) < 20 {
		t.Errorf("found only %v", used)
	}
	if log := regexp.MustCompile(`(?m)^.*level=ERROR.*`).FindString(a.Agent.Log()); log != "" {
		t.Error(log)
	}
}
