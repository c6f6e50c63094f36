package server_test

import (
	"bytes"
	"crypto/sha1"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"kiln/e2e/eventually"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/stockfile"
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

// FuzzStockFile makes a record of each line, so that the checksums hold.
func FuzzStockFile(f *testing.F) {
	var file strings.Builder
	if err := stockfile.Write(&file, someZoo()); err != nil {
		f.Fatal(err)
	}
	records := slices.DeleteFunc(strings.Split(file.String(), "\n"), func(line string) bool { return !strings.HasPrefix(line, "{") })
	f.Add(false, strings.Join(records, "\n"))
	f.Add(true, fmt.Sprintf(`{"prev_index":1,"prev_data":[%s,{}]}`+"\n"+`{"index":2,"data":[null,%s]}`+"\n"+`{"commit_index":2}`,
		records[0], records[1]))
	f.Fuzz(func(t *testing.T, isClustered bool, lines string) {
		var text bytes.Buffer
		for line := range strings.Lines(lines) {
			fmt.Fprintf(&text, "OVSDB %s %d %x\n%s", map[bool]string{false: "JSON", true: "CLUSTER"}[isClustered], len(line),
				sha1.Sum([]byte(line)), line)
		}
		read, err := stockfile.Read(&text)
		if err != nil {
			return
		}
		data, err := ovsdb.Convert(read.Data, read.Data.Schema())
		text.Reset()
		if err == nil && stockfile.Write(&text, data) == nil {
			if _, err := stockfile.Read(&text); err != nil {
				t.Errorf("what was read does not read back: %v", err)
			}
		}
	})
}
