package database

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/trust"
)

// capped makes a host's kiln die if it takes more memory, and gives it only so many descriptors.
func capped(l *lab.Lab, h *lab.Host, memory, descriptors int) {
	script := fmt.Sprintf("#!/bin/sh\nexec prlimit --data=%d --nofile=%d %s \"$@\"\n", memory, descriptors, lab.Binary())
	h.Program = h.Write("capped", script)
	l.Check(os.Chmod(h.Program, 0o700))
}

// A rawClient sends text as it is.
type rawClient struct {
	l      *lab.Lab
	stream net.Conn
	rpc    *jsonrpc.Conn
}

func newRawClient(t *testing.T, l *lab.Lab, stream net.Conn) rawClient {
	t.Cleanup(func() { stream.Close() })
	return rawClient{l: l, stream: stream, rpc: jsonrpc.NewConn(stream, 1<<30)}
}

// call returns the refusal, if there is one.
func (c rawClient) call(method, params string) string {
	c.l.Check(c.stream.SetDeadline(time.Now().Add(3 * time.Minute)))
	sendErr := c.rpc.Request([]byte("1"), method, []byte("["), []byte(params), []byte("]"))
	for {
		m, err := c.rpc.Read()
		switch {
		case err != nil:
			return fmt.Sprint(sendErr, err)
		case m.Error != nil:
			return m.Error.Error()
		case m.Method != "":
		case bytes.Contains(m.Result, []byte(`"error"`)):
			return ovsdb.ResultError(m.Result, 0).Error()
		default:
			return ""
		}
	}
}

func joined(count int, element func(int) string) string {
	elements := make([]string, count)
	for i := range elements {
		elements[i] = element(i)
	}
	return strings.Join(elements, ",")
}

func TestHugeRequestsAreRefusedWithinTwoGiB(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Host("central")
	capped(l, h, 2<<30, 1024)
	h.StartKiln("--role=db")
	h.AwaitReady()
	stream, err := jsonrpc.DialUnix(t.Context(), h.Path(fixture.NBSocket))
	l.Check(err)
	c := newRawClient(t, l, stream)
	transact := func(ops string) string { return c.call("transact", `"OVN_Northbound",`+ops) }
	accepted := func(ops string) {
		t.Helper()
		if refusal := transact(ops); refusal != "" {
			t.Fatal(refusal)
		}
	}
	sets := func(prefix string, count int) string {
		return joined(count, func(i int) string {
			const insert = `{"op":"insert","table":"Address_Set","row":{"name":"%s%d","external_ids":["map",[["note","%0400d"]]]}}`
			return fmt.Sprintf(insert, prefix, i, i)
		})
	}

	zeros := strings.Repeat("0,", 30_000_000) + "0"
	fixture.ExpectText(t, transact(zeros), "resources exhausted", "limit of 2097152 operations")
	accepted(sets("a", 5000))
	selection := func(int) string { return `{"op":"select","table":"Address_Set","where":[]}` }
	accepted(joined(5, selection))
	fixture.ExpectText(t, transact(joined(4000, selection)), "resources exhausted", "limit of 128 MiB for selected rows")
	everywhere := `{"op":"update","table":"Address_Set","where":[],"row":{"addresses":"` + strings.Repeat("x", 1<<20) + `"}}`
	fixture.ExpectText(t, transact(everywhere), "resources exhausted", "limit of 256 MiB")

	t.Log("a transaction of 100 MB")
	accepted(sets("b", 200_000))
}

func TestAChassisOrAStrangerStopsNobodyWithinOneGiB(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	pki := l.Dir + "/pki"
	l.Run(lab.Binary(), "pki", "init", "--dir", pki)
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "--central", "a", "b")
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "worker", "rogue")
	a, b, worker := l.Host("a"), l.Host("b"), l.Host("worker").WithOVS()
	capped(l, a, 1<<30, 512)
	a.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, "a"), "--role=db,northd,controller", "--raft-addr", a.RaftAddr(),
		"--raft-peers=a="+a.RaftAddr(),
		"--sb-listen=pssl:6642", "--nb-listen=pssl:6641", "--http-addr=:9476")...)
	a.AwaitReady()

	dial := func(port string) (conn net.Conn) {
		l.Check(worker.Do(func() (err error) { conn, err = net.Dial("tcp", net.JoinHostPort(a.Address, port)); return err }))
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	identity, err := trust.Load(slog.New(slog.DiscardHandler), trust.FilesOf(pki, "rogue"), nil)
	l.Check(err)
	connect := func() rawClient {
		secured, _, err := identity.Connect(t.Context(), dial("6642"))
		l.Check(err)
		return newRawClient(t, l, secured)
	}
	rogue := connect()
	untilRefused := func(database string, batch int, insert func(int) string) (refusal string) {
		for round := 0; refusal == "" && round < 100; round++ {
			refusal = rogue.call("transact", `"`+database+`",`+joined(batch, func(i int) string { return insert(round*batch + i) }))
		}
		return refusal
	}
	pod := func(prefix, note string) func(int) string {
		return func(i int) string {
			const insert = `{"op":"insert","table":"Object","uuid":"%v","row":{"kind":"Pod","namespace":"ns","name":"%s%d","uid":"%[1]v",
				"origin":"api","spec":"{\"nodeName\":\"rogue\"}","annotations":["map",[["note","%[4]s"]]]}}`
			return fmt.Sprintf(insert, ovsdb.DeriveUUID(fmt.Append(nil, "Pod/ns/", prefix, i)), prefix, i, note)
		}
	}
	fixture.ExpectText(t, untilRefused("Kiln", 1, pod("huge", strings.Repeat("x", 1<<20))), "limit of 262144 bytes")
	fixture.ExpectText(t, untilRefused("Kiln", 10, pod("large", strings.Repeat("x", 200<<10))), "limit of 16 MiB")
	fixture.ExpectText(t, untilRefused("Kiln", 500, pod("small", "")), "resources exhausted", "over the limit")
	fixture.ExpectText(t, untilRefused("OVN_Southbound", 1000, func(int) string {
		return `{"op":"insert","table":"Controller_Event","row":{"event_type":"empty_lb_backends"}}`
	}), "limit of 8192 rows")

	t.Log("more connections than the process has descriptors, on every port")
	refusal := ""
	for i := 0; refusal == "" && i < 600; i++ {
		refusal = connect().call("echo", "")
	}
	fixture.ExpectText(t, refusal, "limit of 32 connections")
	for range 600 {
		for _, port := range []string{"6641", "6642", "6643", "9476"} {
			dial(port)
		}
	}
	nbctl(a, "ls-add still-here")
	b.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, "b"), "--role=db", "--raft-addr", b.RaftAddr())...)
	b.AwaitOutput("status", "kiln cluster join")
	b.Kiln("cluster join " + a.RaftAddr())
	worker.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, "worker"), "--role=node", "--encap-ip", worker.TunnelIP,
		"--sb=ssl:"+a.Address+":6642")...)
	worker.AwaitReady()
	guest := worker.Attach("guest", "")
	guest.Reaches(worker.Attach("neighbour", ""))

	t.Log("the port of another host's Pod")
	const registration = `"OVN_Southbound",
		{"op":"insert","table":"Encap","uuid-name":"e","row":{"type":"geneve","ip":"192.0.2.250","chassis_name":"rogue"}},
		{"op":"insert","table":"Chassis","uuid-name":"c","row":{"name":"rogue","hostname":"worker","encaps":["named-uuid","e"]}},
		{"op":"update","table":"Port_Binding","where":[["logical_port","==","%s"]],"row":{"chassis":["named-uuid","c"]}}`
	for _, port := range []string{"guest.default", "node-worker"} {
		fixture.ExpectText(t, rogue.call("transact", fmt.Sprintf(registration, port)), "permission error", "meant for another chassis")
	}
	if refusal := rogue.call("transact", fmt.Sprintf(registration, "large0.ns")); refusal != "" {
		t.Errorf("its own Pod's port: %s", refusal)
	}
}
