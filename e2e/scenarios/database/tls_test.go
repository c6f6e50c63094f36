package database

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/e2e/stock"
	"kiln/ovsdb/trust"
)

func stockFlags(f trust.Files) string { return fmt.Sprintf("-c %s -p %s -C %s", f.Cert, f.Key, f.CA) }

func TestEachCertificateHasItsRights(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	pki := l.Dir + "/pki"
	of := func(name string) trust.Files { return trust.FilesOf(pki, name) }
	l.Run(lab.Binary(), "pki", "init", "--dir", pki)
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "--central", "a", "b", "admin")
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "worker", "other")

	a, b, worker := l.Host("a").WithOVS(), l.Host("b"), l.Host("worker").WithOVS()
	a.StartKiln(fixture.KilnFlags(of("a"), "--role=all", "--encap-ip", a.TunnelIP, "--raft-addr", a.RaftAddr(),
		"--raft-peers=a="+a.RaftAddr(),
		"--sb-listen=pssl:6642", "--nb-listen=pssl:6641")...)
	worker.StartKiln(fixture.KilnFlags(of("worker"), "--role=node", "--encap-ip", worker.TunnelIP, "--sb=ssl:"+a.Address+":6642")...)
	worker.AwaitReady()
	guest := worker.Attach("guest", "")
	guest.Reaches(a.Attach("resident", ""))

	as := func(name, program, command string) string {
		args := append([]string{"--net=" + worker.Namespace.Path(), lab.StockProgram(program), "--timeout=20"},
			strings.Fields(stockFlags(of(name))+" "+command)...)
		out, err := l.Try("", nil, "nsenter", args...)
		return fmt.Sprint(out, " error: ", err)
	}
	const ok, denied = "error: <nil>", "permission error"
	north, south := "--db=ssl:"+a.Address+":6641 ", "--db=ssl:"+a.Address+":6642 "
	fixture.ExpectText(t, as("admin", "ovn-nbctl", north+"ls-add extra"), ok)
	fixture.ExpectText(t, as("worker", "ovn-nbctl", north+"ls-add more"), "connection failed")
	fixture.ExpectText(t, as("worker", "ovn-sbctl", south+"set Chassis worker external_ids:k=v"), ok)
	fixture.ExpectText(t, as("worker", "ovn-sbctl", south+"set Chassis a external_ids:k=v"), denied)
	fixture.ExpectText(t, as("worker", "ovn-sbctl", south+"set Port_Binding guest.default mac=x"), denied)
	fixture.ExpectText(t, as("worker", "ovn-sbctl", south+"--all destroy Logical_Flow"), denied)
	deletePod := `transact ssl:` + a.Address + `:6642 ["Kiln",{"op":"delete","table":"Object","where":[["name","==","guest"]]}]`
	fixture.ExpectText(t, as("other", "ovsdb-client", deletePod), denied)
	worker.Detach(guest)
	if pods := a.Kiln("get pods"); strings.Contains(pods, "guest") {
		t.Errorf("the worker could not delete its own Pod:\n%s", pods)
	}

	t.Log("a chassis cannot join Raft until its certificate is renewed as a central one")
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "b")
	b.StartKiln(fixture.KilnFlags(of("b"), "--role=db", "--raft-addr", b.RaftAddr())...)
	b.AwaitOutput("status", "kiln cluster join")
	if _, err := b.TryKiln("cluster join " + a.RaftAddr()); err == nil {
		t.Error("it joined")
	}
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "--central", "b")
	b.Kiln("cluster join " + a.RaftAddr())

	t.Log("a certificate of another authority")
	l.Run(lab.Binary(), "pki", "init", "--dir", pki+"2")
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki+"2", "--central", "admin")
	foreign := trust.FilesOf(pki+"2", "admin")
	l.Check(errors.Join(os.Rename(foreign.Cert, of("admin").Cert), os.Rename(foreign.Key, of("admin").Key)))
	if out := as("admin", "ovn-nbctl", north+"ls-list"); strings.Contains(out, ok) {
		t.Errorf("it was accepted: %s", out)
	}
}

func TestListenersFromTheTablesWithTheCertificatesOfOVSPKI(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("openssl"); err != nil {
		stock.Missing(t, "openssl is not installed", "sudo make test")
	}
	l := lab.New(t)
	h := l.Host("central")
	h.StartKiln("--role=db,northd")
	h.AwaitReady()
	pki := fmt.Sprintf("cd %s && sh %s --dir=pki --log=pki.txt --batch ", h.Dir, filepath.Join(stock.Dir(), "root/usr/bin/ovs-pki"))
	l.Run("sh", "-c", pki+"init && "+pki+"req+sign server switch && "+pki+"req+sign hv switch")
	ca := h.Path("pki/switchca/cacert.pem")
	h.Stock("ovn-sbctl set-ssl %s %s %s -- set-connection role=ovn-controller pssl:6642 role= ptcp:6652 read-only ptcp:6662:127.0.0.1",
		h.Path("server-privkey.pem"), h.Path("server-cert.pem"), ca)
	h.AwaitOutput("status", `Connection "ptcp:6652": plain TCP on an address that is not loopback needs the setting insecure`)

	hv := l.Host("hv").WithOVS()
	hv.Stock("ovs-vsctl set open . external_ids:system-id=hv external_ids:ovn-remote=ssl:%s:6642 external_ids:ovn-encap-type=geneve "+
		"external_ids:ovn-encap-ip=%s external_ids:ovn-bridge-datapath-type=netdev", h.Address, hv.TunnelIP)
	hv.StartStock("ovn-controller", "ovn-controller",
		strings.Fields(stockFlags(trust.Files{Cert: h.Path("hv-cert.pem"), Key: h.Path("hv-privkey.pem"), CA: ca}))...)
	h.Stock("ovn-sbctl --timeout=60 wait-until Chassis_Private hv")
	nbctl(h, "--wait=hv sync")

	sbctl := func(command ...string) string {
		out, err := l.Try("", nil, "nsenter",
			append([]string{"--net=" + h.Namespace.Path(), lab.StockProgram("ovn-sbctl"), "--db=tcp:127.0.0.1:6662"}, command...)...)
		return fmt.Sprint(out, err)
	}
	fixture.ExpectText(t, sbctl("show")+sbctl("chassis-del", "hv"), "Chassis hv", "not allowed")
	h.Stock("ovn-sbctl del-connection")
	l.Await(func() error { return fixture.Lacks(sbctl("show"), "Connection refused") })
}

func TestAListenerKeepsItsClientsAndFollowsItsInactivityProbe(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Host("central")
	h.StartKiln("--role=db")
	h.AwaitReady()
	h.Stock("ovn-sbctl init -- set-connection ptcp:6642:127.0.0.1 ptcp:6652:127.0.0.1")
	connect := func(address string) (conn net.Conn) {
		l.Await(func() error {
			return h.Do(func() (err error) { conn, err = net.Dial("tcp", address); return err })
		})
		t.Cleanup(func() { conn.Close() })
		l.Check(conn.SetDeadline(time.Now().Add(time.Minute)))
		return conn
	}
	patient, hasty := connect("127.0.0.1:6642"), connect("127.0.0.1:6652")
	h.Stock(`ovn-sbctl set-ssl /no/key /no/cert /no/ca -- set Connection ptcp:6652:127.0.0.1 inactivity_probe=1000`)

	heard, err := io.ReadAll(hasty)
	l.Check(err)
	fixture.ExpectText(t, string(heard), `"method":"echo"`)
	_, err = io.WriteString(patient, `{"id":"still here","method":"list_dbs","params":[]}`)
	l.Check(errors.Join(err, patient.(*net.TCPConn).CloseWrite()))
	heard, err = io.ReadAll(patient)
	l.Check(err)
	fixture.ExpectText(t, string(heard), "OVN_Southbound")
}
