package server_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kiln/ovsdb"
	"kiln/ovsdb/declare"
)

var zoo = declare.MustSchema(`
database Zoo 1.0.0
table Pen root max(9) index(name)
	name    string(0..2)
	count   integer(-50..50)
	size    optional integer
	area    real
	open    boolean
	kind    optional enum(cage|pool)
	born    integer immutable
	numbers set integer
	few     set(..2) string
	labels  map string integer
	animals set ref(Animal)
table Animal
	name   string
	friend optional ref(Animal)
table Keeper root
	name    string
	minds   set weak(Animal)
	visits  map string weak(Pen)`)

// script makes random requests, of which a good part is wrong in some way.
type script struct {
	*rand.Rand
	// faults is how many bad values the transaction may still get. Of two in one
	// row, which is reported depends on stock's hash order.
	faults *int
}

func (s script) isFaulty(odds int) bool {
	if *s.faults == 0 || s.IntN(odds) > 0 {
		return false
	}
	*s.faults--
	return true
}

func (s script) pick(choices ...string) string { return choices[s.IntN(len(choices))] }

func (s script) some(most int, element func() string) string {
	var elements []string
	keys := map[string]bool{}
	for range s.IntN(most + 1) {
		text := element()
		key, _, _ := strings.Cut(strings.TrimPrefix(text, `["uuid",`), ",")
		if !keys[key] || s.isFaulty(4) {
			keys[key], elements = true, append(elements, text)
		}
	}
	return strings.Join(elements, ",")
}

func (s script) id(table string) string {
	return fmt.Sprintf(`"00000000-0000-0000-0000-0000000%02x%03d"`, table[0], s.IntN(8))
}

func (s script) atom(b ovsdb.BaseType, column string) string {
	switch {
	case s.isFaulty(80):
		return s.pick(`"text"`, "7.5", "true", "[]", "99")
	case column == "kind":
		return s.pick(`"cage"`, `"pool"`)
	case b.Kind == ovsdb.IntegerKind && column == "numbers":
		return fmt.Sprint(1 + s.IntN(400))
	case b.Kind == ovsdb.IntegerKind:
		return fmt.Sprint(s.IntN(9) - 2)
	case b.Kind == ovsdb.RealKind:
		return s.pick("0.5", "2", "-4.25")
	case b.Kind == ovsdb.BooleanKind:
		return s.pick("true", "false")
	case b.Kind == ovsdb.UUIDKind:
		return `["uuid",` + s.id(b.Refers.Name) + "]"
	}
	return s.pick(`""`, `"a"`, `"b"`, `"c"`, `"d"`, `"e"`, `"éé"`, `"\"\\"`, `"f"`, `"g"`)
}

func (s script) value(c *ovsdb.ColumnSchema) string {
	key := func() string { return s.atom(c.Key, c.Name) }
	switch {
	case c.IsMap():
		return `["map",[` + s.some(2, func() string { return "[" + key() + "," + s.atom(c.Value, c.Name) + "]" }) + "]]"
	case c.Name == "numbers":
		return `["set",[` + s.some(18, key) + "]]"
	case c.Min == 1 || s.IntN(3) == 0:
		return key()
	}
	return `["set",[` + s.some(min(c.Max, 3), key) + "]]"
}

func (s script) column(t *ovsdb.TableSchema) *ovsdb.ColumnSchema {
	return t.Columns[s.IntN(len(t.Columns))]
}

func (s script) row(t *ovsdb.TableSchema) string {
	seen := map[*ovsdb.ColumnSchema]bool{}
	var members []string
	for range 3 {
		if c := s.column(t); !seen[c] {
			seen[c], members = true, append(members, fmt.Sprintf("%q:%s", c.Name, s.value(c)))
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

func (s script) where(t *ovsdb.TableSchema) string {
	return "[" + s.some(1, func() string {
		if s.IntN(2) == 0 {
			return `["_uuid","==",["uuid",` + s.id(t.Name) + "]]"
		}
		c := s.column(t)
		return fmt.Sprintf("[%q,%q,%s]", c.Name, s.pick("==", "!=", "!=", "includes", "excludes", "excludes", "<", ">="), s.value(c))
	}) + "]"
}

func (s script) mutation(t *ovsdb.TableSchema) string {
	c := s.column(t)
	if c.Key.Kind <= ovsdb.RealKind && s.IntN(4) < 1+2*c.Min {
		// Stock crashes on *= 0.
		return fmt.Sprintf("[%q,%s]", c.Name, s.pick(`"+=",3`, `"-=",2`, `"*=",-3`, `"/=",2`, `"/=",0`, `"%=",5`))
	}
	return fmt.Sprintf("[%q,%q,%s]", c.Name, s.pick("insert", "insert", "delete"), s.value(c))
}

func (s script) operation(t *ovsdb.TableSchema) string {
	head := func(op string) string { return fmt.Sprintf(`{"op":%q,"table":%q,`, op, t.Name) }
	switch n := s.IntN(20); {
	case n < 5 && t.Name == "Animal":
		id := s.id(t.Name)
		return head("insert") + `"uuid":` + id +
			`,"row":{"name":"x"}},{"op":"mutate","table":"Pen","where":[],"mutations":[["animals","insert",["uuid",` + id + "]]]}"
	case n < 5:
		return head("insert") + `"uuid":` + s.id(t.Name) + `,"row":` + s.row(t) + "}"
	case n < 9:
		return head("update") + `"where":` + s.where(t) + `,"row":` + s.row(t) + "}"
	case n < 15:
		return head("mutate") + `"where":` + s.where(t) + `,"mutations":[` + s.mutation(t) + "]}"
	case n < 16:
		return head("delete") + `"where":[["_uuid","==",["uuid",` + s.id(t.Name) + "]]]}"
	case n < 18:
		return head("select") + `"where":` + s.where(t) + s.pick("", `,"columns":["name"]`) + "}"
	case n < 19:
		return head("wait") + `"where":` + s.where(t) + `,"timeout":0,"columns":["name"],"rows":[{"name":"a"}],"until":` + s.pick(`"=="`,
			`"!="`) + "}"
	}
	return s.pick(`{"op":"comment","comment":"c"}`, `{"op":"abort"}`, `{"op":"commit","durable":true}`, `{"op":"assert","lock":"l"}`,
		`{"op":"nothing"}`, `{"op":"select","table":"No","where":[]}`)
}

// transaction keeps Keeper to itself: stock can leave a weak reference dangling
// when one transaction changes the holder and deletes the target.
func (s script) transaction() string {
	*s.faults = 1
	keeper := s.IntN(5) == 0
	ops := []string{`"Zoo"`}
	for range 1 + s.IntN(2) {
		table := s.pick("Pen", "Pen", "Animal")
		if keeper {
			table = "Keeper"
		}
		ops = append(ops, s.operation(zoo.Table(table)))
	}
	return strings.Join(ops, ",")
}

func TestRandomRequestsGetStocksAnswers(t *testing.T) {
	const all = `{"columns":["name","count","size","area","open","kind","numbers","few","labels","animals"]`
	const others = `"Animal":[{"columns":["name","friend"]}],"Keeper":[{"columns":["minds","visits"]}]}`
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			path := serveKiln(t, zoo)
			kiln, oracle := dial(t, path), dial(t, serveStock(t, zoo))
			both := func(method, params string) {
				t.Helper()
				if diff := cmp.Diff(transcript(oracle, method, params), transcript(kiln, method, params)); diff != "" {
					t.Fatalf("%s %s\n(-stock +kiln):\n%s", method, params, diff)
				}
			}
			s := script{rand.New(rand.NewPCG(seed, 0)), new(int)}
			for step := range 1500 {
				both("transact", s.transaction())
				switch {
				case step == 100:
					both("monitor", `"Zoo","old",{"Pen":[`+all+"}],"+others)
					both("monitor_cond", `"Zoo","new",{"Pen":[`+all+`,"where":[["count",">",0],["name","==","a"]]}],`+others)
				case step > 100 && step%50 == 0:
					both("monitor_cond_change", fmt.Sprintf(`"new","new",{"Pen":[{"where":[["count","<",%d],["name","==","b"]]}]}`,
						s.IntN(5)))
				}
			}
		})
	}
}

func transcript(p *peer, method, params string) (lines []string) {
	reply := p.call(method, params)
	for _, note := range p.notes {
		lines = append(lines, canonical(note))
	}
	slices.Sort(lines)
	return append(lines, canonical(reply))
}
