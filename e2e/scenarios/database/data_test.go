package database

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kiln/e2e/eventually"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/e2e/stock"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

func oneMember(l *lab.Lab, name string, flags ...string) *lab.Host {
	h := l.Host(name)
	h.StartKiln(append(flags, "--role=db")...)
	h.AwaitReady()
	return h
}

func dump(h *lab.Host) string {
	if lab.Stock.IsOldest() { // kiln has more columns, which that ovn-nbctl leaves out
		return lab.Sorted(nbctl(h, "--format=csv list NB_Global -- list Logical_Switch -- list Logical_Switch_Port"))
	}
	return h.Stock("ovsdb-client dump unix:%s", h.Path(fixture.NBSocket))
}

func TestImportKeepsEveryUUIDAndABackupLeadsBackToStock(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	target := oneMember(l, "kiln")
	watcher := connect(t, nb.Name, lab.Sockets(fixture.NBSocket, target))
	for _, kind := range []string{"create", "create-cluster"} {
		old := l.Host(kind)
		old.Stock("ovsdb-tool %s %s %s %s", kind, old.Path("nb.db"), stock.NBSchema(t),
			map[string]string{"create-cluster": "unix:raft"}[kind])
		server := old.StartStock("nb", "ovsdb-server", old.Path("nb.db"), "--remote=punix:"+old.Path(fixture.NBSocket))
		old.Stock("ovsdb-client wait unix:%s %s connected", old.Path(fixture.NBSocket), nb.Name)
		nbctl(old, "ls-add s -- lsp-add s a -- lsp-add s b -- set Logical_Switch s other_config:x=1 other_config:y=2")
		nbctl(old, "lsp-del a -- lsp-add s c -- lsp-set-enabled b disabled -- set Logical_Switch s other_config:x=3")
		want := dump(old)

		target.Kiln("db import --nb unix:" + old.Path(fixture.NBSocket))
		live := dump(target)
		nbctl(target, "ls-add stray")
		server.Stop()
		target.Kiln("db import " + old.Path("nb.db"))
		if live != want || dump(target) != want {
			t.Errorf("%s: stock has\n%s\nand kiln\n%s", kind, want, dump(target))
		}
	}
	want, backup := dump(target), target.Path("backup")
	target.Kiln("db backup " + backup)
	nbctl(target, "ls-del s")
	target.Kiln("db restore " + backup)
	eventually.True(t, "a client that stayed connected sees the ports", func() bool {
		return watcher.View().Data.Len("Logical_Switch_Port") == 2
	})

	back := l.Host("back")
	back.StartStock("nb", "ovsdb-server", backup+"/OVN_Northbound.db", "--remote=punix:"+back.Path(fixture.NBSocket))
	back.Stock("ovsdb-client wait unix:%s %s connected", back.Path(fixture.NBSocket), nb.Name)
	if dump(back) != want || dump(target) != want {
		t.Errorf("the backup differs:\n%s", dump(back))
	}

	t.Log("a damaged backup replaces nothing")
	nbctl(target, "ls-add newer")
	damage(l, backup+"/OVN_Southbound.db", "written")
	_, err := target.TryKiln("db restore " + backup)
	fixture.ExpectText(t, fmt.Sprint(err)+dump(target), "OVN_Southbound.db: record 2: its checksum is wrong", "newer")
}

func TestANewerSchemaConvertsOnceAllHaveItAndTheDataFits(t *testing.T) {
	t.Parallel()
	l, file := lab.New(t), schemaFile(t, registersDeclaration)
	hosts := l.Members([]string{"a", "b", "c"}, "--schema", file)
	conn, misfit := connect(t, "Registers", lab.Sockets("db.sock", hosts...)), ovsdb.NewUUID()
	l.Check(conn.Transact(t.Context(), ovsdb.Insert("Register", misfit, registerValue.Is(-1)),
		ovsdb.Insert("Register", ovsdb.NewUUID(), registerValue.Is(7))))
	newer := strings.NewReplacer("1.0.0", "1.1.0", "value integer", "value integer(0..)\n\tnote string").Replace(registersDeclaration)
	l.Check(os.Rename(schemaFile(t, newer), file))
	for i, h := range hosts {
		h.Agent.Stop()
		h.StartKiln()
		h.AwaitReady()
		if i == 0 {
			h.AwaitOutput("status", "it stays at schema 1.0.0, not 1.1.0: the member b")
		}
	}
	leader, _ := lab.Leader(hosts...)
	leader.AwaitOutput("status", fmt.Sprintf("Register row %v", misfit))
	l.Await(func() error { return conn.Transact(t.Context(), ovsdb.Delete("Register", misfit)) })
	hasVersion := func(version string) func() bool {
		return func() bool {
			data := conn.View().Data
			return data.Schema().Version == version && data.Len("Register") == 1
		}
	}
	eventually.True(t, "the client has the new schema", hasVersion("1.1.0"))

	leader.Stock("ovsdb-client convert unix:%s %s", leader.Path("db.sock"), schemaFile(t, strings.Replace(newer, "1.1.0", "2.0.0", 1)))
	eventually.True(t, "the client has the schema of an online conversion", hasVersion("2.0.0"))
}

// Each archive has a member's data, with a snapshot and a log after it, its backup, and ovsdb-client's dumps.
// From format 2 on the member was killed, so that its last writes are only in the journal.
func TestDataOfEveryFormatOpens(t *testing.T) {
	t.Parallel()
	archives, _ := filepath.Glob("testdata/format-*.tar.gz")
	if len(archives) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, archive := range archives {
		l := lab.New(t)
		old := l.Host("old")
		l.Run("tar", "-xzf", archive, "-C", old.Dir)
		old.StartKiln("--role=db")
		old.AwaitReady()
		fresh := oneMember(l, "fresh")
		fresh.Kiln("db restore " + old.Path("backup"))
		for _, h := range []*lab.Host{old, fresh} {
			h.AwaitOutput("get subnet blue", "10.1.0.0/24")
		}
		for database, socket := range map[string]string{nb.Name: fixture.NBSocket, "OVN_Southbound": "ovnsb_db.sock"} {
			want, err := os.ReadFile(old.Path(database + ".dump"))
			l.Check(err)
			for _, h := range []*lab.Host{old, fresh} {
				got, stored := cellsOf(h.Stock("ovsdb-client -f list dump unix:%s %s", h.Path(socket), database)), cellsOf(string(want))
				// A column that the schema has gained since is empty.
				maps.DeleteFunc(got, func(cell, value string) bool {
					_, wasStored := stored[cell]
					return !wasStored && slices.Contains([]string{"[]", "{}", `""`}, value)
				})
				if diff := cmp.Diff(stored, got); diff != "" || len(stored) == 0 {
					t.Errorf("%s: %s differs in %s:\n%s", archive, h.Name, database, diff)
				}
			}
		}
	}
}

// cellsOf returns the values of a dump, by table, row and column.
func cellsOf(dump string) map[string]string {
	cells := map[string]string{}
	var table, row string
	for line := range strings.Lines(dump) {
		column, value, isCell := strings.Cut(strings.TrimSpace(line), ": ")
		column = strings.TrimSpace(column)
		if column == "_uuid" {
			row = value
		}
		if isCell {
			cells[table+" "+row+" "+column] = value
		} else if column != "" {
			table = column
		}
	}
	return cells
}
