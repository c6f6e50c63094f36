package operations

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/guide"
	"kiln/e2e/lab"
	"kiln/ovsdb/trust"
)

func certificateOf(h *lab.Host, name string) (issuer string, end time.Time) {
	for _, cert := range trust.Certificates([]byte(filesOf(h, name)[name])) {
		return cert.Issuer.CommonName, cert.NotAfter
	}
	return "", time.Time{}
}

func awaitEnd(l *lab.Lab, end time.Time) {
	l.Await(func() error {
		if time.Now().Before(end.Add(time.Second)) {
			return fmt.Errorf("the certificate lasts until %v", end)
		}
		return nil
	})
}

const hostCertificate = "etc/pki/host.crt"

func TestCertificatesRenewThemselves(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	a, _, token := founder(l, "--cert-lifetime 16s")
	w := joiner(l, "w", token)
	off := joiner(l, "off", a.Kiln("token create"))
	onA, onW := a.Attach("on-a", ""), w.Attach("on-w", "")
	off.Systemctl("stop")
	pids := fmt.Sprint(filesOf(a, "kiln.pid"), filesOf(w, "kiln.pid"), filesOf(w, "etc/pki/host.key"))
	_, end := certificateOf(off, hostCertificate)
	awaitEnd(l, end)
	if pids != fmt.Sprint(filesOf(a, "kiln.pid"), filesOf(w, "kiln.pid"), filesOf(w, "etc/pki/host.key")) {
		t.Error("a renewal has restarted kiln, or replaced a key")
	}
	// The command makes a new connection, for which both need good certificates.
	expectText(t, w.Kiln("chassis list"), "off")
	onW.Reaches(onA)
	diagnosis, _ := w.TryKiln("diagnose")
	expectText(t, diagnosis, "!its certificate ends")

	off.Systemctl("start")
	fixture.AwaitText(l, func() string { out, _ := off.TryKiln("status"); return out },
		"not ready", "kiln token create --for off", "kiln join")
	out, _ := a.TryKiln("status --cluster")
	expectText(t, out, "its certificate has ended")
	off.Setup("join " + a.Kiln("token create --for off"))
	off.Attach("back", "").Reaches(onW)
}

func TestTheAuthorityIsReplacedAndAHostRemovedUnderTraffic(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	a, central, token := founder(l, "")
	b, c, w := joiner(l, "b", "--central "+central), joiner(l, "c", "--central "+central), joiner(l, "w", token)
	onA, onW := a.Attach("on-a", ""), w.Attach("on-w", "")
	onW.Reaches(onA)
	finish := onW.KeepPinging(onA.IPs()[0])

	// A program with a certificate of its own has a connection open when it is removed.
	a.Kiln("pki issue --dir " + a.Path("issued") + " tool")
	files := trust.FilesOf(a.Path("issued"), "tool")
	tls := fmt.Sprintf("-c %s -p %s -C %s", files.Cert, files.Key, files.CA)
	connects := func(h *lab.Host) error {
		_, err := l.Try("", nil, "nsenter", append([]string{"--net=" + w.Namespace.Path(), lab.StockProgram("ovsdb-client"), "list-dbs",
			"ssl:" + h.Address + ":6642"}, strings.Fields(tls)...)...)
		return err
	}
	l.Check(connects(b))
	monitor := w.StartStock("monitor", "ovsdb-client", append(strings.Fields(tls), "monitor", "ssl:"+b.Address+":6642", "OVN_Southbound",
		"Chassis", "name")...)
	fixture.AwaitText(l, monitor.Log, "initial")
	a.Kiln("remove tool")
	fixture.AwaitText(l, monitor.Log, "receive failed")
	if connects(b) == nil {
		t.Error("a removed certificate is taken")
	}
	a.Kiln("pki unrevoke tool")
	l.Await(func() error { return connects(b) })
	expectText(t, refusal(t, a, "remove tol"), "has no host")
	a.Kiln("remove --force tool")

	expectText(t, a.Kiln("remove c"), "kiln pki rotate")
	fixture.AwaitText(l, func() string { return "\n" + b.Kiln("cluster status") + "\n" + b.Kiln("chassis list") }, "\nb ", "!\nc ")
	old := a.Kiln("token create")
	before, _ := certificateOf(w, hostCertificate)
	expectText(t, b.Kiln("pki rotate"), "the old authority is retired")
	for _, h := range []*lab.Host{a, b, w} {
		if issuer, _ := certificateOf(h, hostCertificate); issuer == before {
			t.Errorf("%s has a certificate of the old authority", h.Name)
		}
		fixture.AwaitText(l, func() string {
			return fmt.Sprint(len(trust.Certificates([]byte(filesOf(h, "etc/pki")["etc/pki/cluster.crt"]))), " authority")
		}, "1 authority")
		h.AwaitReady()
	}
	// The pings end first, as a new link on their host may cost one.
	finish()
	w.Attach("later", "").Reaches(onA)

	// The removed host knows only the old authority, which the cluster no longer shows.
	c.AwaitOutput("status", "c is not ready")
	expectText(t, failedSetup(t, c, "leave"), "--destroy")
	c.Setup("leave --destroy")
	expectText(t, failedSetup(t, c, "join "+old), "older than `kiln pki rotate`")
	c.Setup("join --central " + b.Kiln("token create --central"))

	b.Kiln("db backup " + b.Path("backup"))
	b.Kiln("remove w")
	b.Kiln("db restore " + b.Path("backup"))
	fixture.AwaitText(l, func() string { out, _ := w.TryKiln("status"); return out }, "has been removed from the cluster")
	fixture.AwaitText(l, func() string { return a.Kiln("chassis list") + a.Kiln("get nodes") }, "\nc ", "!\nw ")

	// A central host that misses a rotation says how to get back.
	c.Systemctl("stop")
	expectText(t, refusal(t, a, "pki rotate --timeout 2s"), "c: it has not followed")
	a.Kiln("pki rotate --timeout 2s --force")
	c.Systemctl("start")
	c.AwaitOutput("status", "kiln token create --central --for c")
	c.Setup("join --central " + a.Kiln("token create --central --for c"))
}

func TestAClusterThatWasSetUpByHandAdoptsTokens(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"--dir", "--new"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			a, old := l.Server("a"), l.Server("old")
			pki := a.Path("by-hand")
			l.Run(lab.Binary(), "pki", "init", "--dir", pki)
			l.Run(lab.Binary(), "pki", "--dir", pki, "issue", "--central", "a")
			l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "old")
			const common = "%sname: %s\nencap-ip: %s\nrun-dir: %s\ndata-dir: %[4]s/data\ntls-cert: %s\ntls-key: %s\ntls-ca: %s\n"
			for h, settings := range map[*lab.Host]string{
				a:   fmt.Sprintf("role: all\nraft-addr: %s:6643\nraft-peers: a=%[1]s:6643\nsb-listen: pssl:6642\n", a.Address),
				old: fmt.Sprintf("role: node\nsb: ssl:%s:6642\n", a.Address),
			} {
				given := filesOf(a, "by-hand")
				h.Write("etc/kiln.yaml", fmt.Sprintf(common,
					settings, h.Name, h.TunnelIP, h.Dir, h.Write("own.crt", given["by-hand/"+h.Name+".crt"]),
					h.Write("own.key", given["by-hand/"+h.Name+".key"]), h.Write("ca.crt", given["by-hand/ca.crt"])))
				h.Systemctl("start")
			}
			old.AwaitReady()
			onA, onOld := a.Attach("on-a", ""), old.Attach("on-old", "")
			onOld.Reaches(onA)
			expectText(t, refusal(t, a, "token create"), "kiln pki adopt")
			expectText(t, failedSetup(t, a, "init"), "set up by hand")
			finish := onOld.KeepPinging(onA.IPs()[0])
			a.Kiln("pki adopt " + strings.Replace(how, "--dir", "--dir "+pki, 1))
			w := joiner(l, "w", a.Kiln("token create"))
			w.Attach("on-w", "").Reaches(onOld)
			before, _ := certificateOf(old, "own.crt")
			a.Kiln("pki rotate --all")
			if issuer, _ := certificateOf(old, "own.crt"); issuer == before {
				t.Error("the host that was set up by hand has kept its certificate")
			}
			finish()
			expectText(t, old.Setup("leave --force"), "kiln.yaml.left")
			expectText(t, a.Kiln("chassis list"), "\nw ", "!old")
		})
	}
}

func TestTheAuthorityIsRecoveredFromABackup(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	a, central, token := founder(l, "")
	b, w := joiner(l, "b", "--central "+central), joiner(l, "w", token)
	onW := w.Attach("on-w", "")
	replaced := a.Write("replaced-key", a.Kiln("pki recovery-key"))
	expectText(t, refusal(t, a, "pki recovery-key"), "--replace")
	a.Write("recovery.key", a.Kiln("pki recovery-key --replace"))
	g := guide.Open(l, "recovery.md")
	g.Follow("Take a backup")
	backup := a.Path("backups/today")
	b.Setup("leave --destroy")
	a.Setup("leave --destroy")

	g.Follow("1. Found a new cluster")
	expectText(t, refusal(t, a, "pki recover "+backup+" --key-file "+replaced), "not sealed for that recovery key")
	g.Follow("2. Restore the backup and the authority")
	a.AwaitOutput("pki status", "\nw ")
	b.Setup("join --central " + a.Kiln("token create --central"))
	w.AwaitReady()
	a.Attach("on-a", "").Reaches(onW)
}
