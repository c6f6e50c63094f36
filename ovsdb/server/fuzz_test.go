package server_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"kiln/e2e/eventually"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

// FuzzMessages sends bytes on one connection, and expects the server to go on serving another.
func FuzzMessages(f *testing.F) {
	const request = `{"id":1,"method":%q,"params":[%s]}`
	s := script{rand.New(rand.NewPCG(1, 0)), new(int)}
	for _, method := range strings.Fields("monitor monitor_cond monitor_cond_since") {
		text := fmt.Sprintf(request, method, `"Zoo","m",{"Pen":[{"columns":["name"],"where":[["count",">",0]]}]}`)
		for range 5 {
			text += fmt.Sprintf(request, "transact", s.transaction())
		}
		f.Add(text + fmt.Sprintf(request, "monitor_cond_change", `"m","n",{"Pen":[{"where":[true]}]}`))
	}
	for _, method := range strings.Fields("lock steal unlock cancel get_schema monitor_cancel set_db_change_aware") {
		f.Add(fmt.Sprintf(request, method, `"Zoo"`))
	}
	f.Add(fmt.Sprintf(request, "convert", `"Zoo",`+string(zoo.JSON())))
	f.Fuzz(func(t *testing.T, text string) {
		path := serveKiln(t, zoo)
		conn := dial(t, path).conn.(*net.UnixConn)
		_ = conn.SetDeadline(time.Now().Add(eventually.Patience))
		// The server may hang up before it has read all.
		_, _ = io.WriteString(conn, text)
		_ = conn.CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
		expect(t, dial(t, path).call("echo", `"alive"`).Result, "alive")
	})
}

func FuzzSchema(f *testing.F) {
	f.Add(zoo.JSON())
	f.Fuzz(func(t *testing.T, text []byte) {
		if schema, err := ovsdb.ParseSchema(text); err == nil {
			if again, err := ovsdb.ParseSchema(schema.JSON()); err != nil || !bytes.Equal(again.JSON(), schema.JSON()) {
				t.Errorf("%s does not read back: %v", schema.JSON(), err)
			}
		}
	})
}

func someZoo() *ovsdb.Snapshot {
	s, data := script{rand.New(rand.NewPCG(1, 0)), new(int)}, ovsdb.NewSnapshot(zoo)
	for range 60 {
		params, _ := jsonrpc.List([]byte("[" + s.transaction() + "]"))
		data = ovsdb.Execute(data, ovsdb.DecodeOps(zoo, params[1:]), ovsdb.Env{}).Data
	}
	return data
}

// FuzzChangeRecord covers what the log and snapshots are made of.
func FuzzChangeRecord(f *testing.F) {
	empty := ovsdb.NewSnapshot(zoo)
	f.Add(ovsdb.AppendChange(nil, empty, someZoo()))
	f.Fuzz(func(t *testing.T, record []byte) {
		if data, err := ovsdb.ApplyChange(empty, record); err == nil {
			if _, err := ovsdb.ApplyChange(empty, ovsdb.AppendChange(nil, empty, data)); err != nil {
				t.Errorf("what was read does not read back: %v", err)
			}
		}
	})
}
