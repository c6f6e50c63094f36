package logical

import (
	"encoding/hex"
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"kiln/agent/observe"
	"kiln/e2e/lab"
)

var configurations = flag.Int("configurations", 6, "how many random Northbounds to compare with stock")

func TestNorthdAgreesWithStock(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*configurations) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			l, c := lab.New(t), newConfiguration(seed)
			stock, kiln := l.Central(lab.Stock, lab.Stock), l.Central(lab.Kiln, lab.Kiln)
			for _, central := range []*lab.Central{stock, kiln} {
				central.SB("chassis-add hv1 geneve 192.0.2.101 -- chassis-add hv2 geneve 192.0.2.102 -- set Chassis hv1 %s -- set "+
					"Chassis hv2 %[1]s", currentFeatures)
				central.NB("--wait=sb %s", strings.Join(c.commands, " -- "))
				central.SB("lsp-bind p11 hv1 -- lsp-bind p31 hv2 -- set Port_Binding p11 up=true -- set Port_Binding p31 up=true")
				central.NB("wait-until Logical_Switch_Port p31 up=true")
				central.NB("--wait=sb sync")
			}
			want, got := southbound(t, stock), southbound(t, kiln)
			// kiln writes the rows of 26.03, so only the packets can agree with 25.03.
			if !slices.Equal(want, got) && !lab.Stock.IsOldest() {
				t.Errorf("the Southbounds differ:\n%s%s", lacking("- stock has", want, got), lacking("+ kiln has ", got, want))
			}
			stock.StockNorthd.Stop()
			kiln.Agent.Stop()
			kiln.StartKiln("--role=db")
			kiln.AwaitReady()
			correctTheTracer(stock)
			correctTheTracer(kiln)
			delivered := 0
			for range 80 {
				p, state := c.packet(), pick(c, "new", "new", "new", "est", "est,rpl")
				want, got := p.outcomes(stock, state), p.outcomes(kiln, state)
				delivered += min(len(want), 1)
				if !slices.Equal(want, got) {
					t.Errorf("on %s, with the state %s: %v\nstock: %q\nkiln:  %q", p.onSwitch, state, p, want, got)
				}
			}
			if delivered == 0 {
				t.Error("no packet came out anywhere")
			}
			if t.Failed() {
				t.Logf("the configuration:\n%s", strings.Join(c.commands, "\n"))
			}
		})
	}
}

// correctTheTracer adds flows that make ovn-trace more like a chassis. It forgets a
// connection's state between datapaths. It holds a packet whose next hop is unresolved.
// And it does not follow a neighbour solicitation, which it takes for a copy of the packet that caused it.
func correctTheTracer(c *lab.Central) {
	var commands []string
	for datapath := range strings.FieldsSeq(c.SB("--bare --columns=_uuid list Datapath_Binding")) {
		add := func(priority int, match, actions string) {
			commands = append(commands,
				fmt.Sprintf(`create Logical_Flow logical_datapath=%s pipeline=ingress table_id=0 priority=%d 'match="%s"' `+
					`'actions="%s"'`, datapath, priority, match, actions))
		}
		add(65535, "ct.trk", "ct_clear; next(pipeline=ingress, table=0);")
		add(65534, "eth.dst == 00:00:00:00:00:00 || (eth.mcast && ip6)", "drop;")
	}
	c.SB("%s", strings.Join(commands, " -- "))
}

func lacking(label string, lines, others []string) (report string) {
	for _, line := range lines {
		if !slices.Contains(others, line) {
			report += label + " " + line + "\n"
		}
	}
	return report
}

const currentFeatures = `other_config={port-up-notif="true",ct-no-masked-label="true",` +
	`mac-binding-timestamp="true",ovn-ct-lb-related="true",fdb-timestamp="true",` +
	`ls-dpg-column="true",ct-commit-nat-v2="true",ct-commit-to-zone="true",ct-next-zone="true"}`

func (p packet) String() string {
	terms := []string{p.protocol}
	for _, field := range slices.Sorted(maps.Keys(p.fields)) {
		terms = append(terms, field+" == "+p.fields[field])
	}
	return strings.Join(terms, " && ")
}

var (
	assignment = regexp.MustCompile(`^(?:ct_[sd]nat\()?((?:eth|ip|ip4|ip6|arp|nd|icmp4|icmp6|tcp|udp)\.\w+) ?= ?([^;)]+)`)
	generator  = regexp.MustCompile(`^(arp|nd_\w+|icmp[46]|reject|tcp_reset)\b`)
)

// outcomes returns each port that the packet reaches with its headers there, by either of two equal routes.
func (p packet) outcomes(c *lab.Central, state string) (outcomes []string) {
	for choice := 1; choice <= 2; choice++ {
		trace := c.Stock("ovn-trace --db=unix:%s --no-friendly-names --minimal --select-id %d %s %s '%v'",
			c.Path("ovnsb_db.sock"), choice, strings.Repeat("--ct "+state+" ", 24), p.onSwitch, p)
		scopes := []map[string]string{maps.Clone(p.fields)}
		for line := range strings.Lines(trace) {
			line = strings.TrimSpace(line)
			if strings.HasSuffix(line, "{") {
				scopes = append(scopes, maps.Clone(scopes[len(scopes)-1]))
			}
			switch headers, set := scopes[len(scopes)-1], assignment.FindStringSubmatch(line); {
			case strings.HasPrefix(line, "}"):
				scopes = scopes[:len(scopes)-1]
			case set != nil:
				headers[set[1]] = set[2]
				// ovn-trace prints what comes from a register as a number.
				if raw, err := hex.DecodeString(strings.TrimPrefix(set[2], "0x")); err == nil && len(raw) == 16 {
					headers[set[1]] = netip.AddrFrom16([16]byte(raw)).String()
				}
				if set[1] == "nd.target" && headers["kind"] == "nd_ns " {
					outcomes = append(outcomes, "a solicitation from "+headers["eth.src"]+" for "+headers[set[1]])
				}
			case generator.MatchString(line):
				headers["kind"] += generator.FindString(line) + " "
			case line == "ip.ttl--;":
				ttl, _ := strconv.Atoi(headers["ip.ttl"])
				headers["ip.ttl"] = strconv.Itoa(ttl - 1)
			case strings.HasPrefix(line, "output(") && strings.Contains(headers["kind"], "arp") && headers["arp.spa"] == headers["arp.tpa"]:
				// Stock's router asks for its own SNAT address, and kiln's does not: see docs/compatibility.md.
			case strings.HasPrefix(line, "output("):
				outcomes = append(outcomes, line+" "+changed(p.fields, headers))
			}
		}
		if !strings.Contains(trace, "select") {
			break
		}
	}
	slices.Sort(outcomes)
	return slices.Compact(outcomes)
}

func changed(before, after map[string]string) string {
	changes := maps.Clone(after)
	maps.DeleteFunc(changes, func(field, value string) bool { return before[field] == value })
	return fmt.Sprint(changes)
}

var uuid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// southbound returns the rows of every table but the flows, with references spelled
// out and without what each northd draws for itself. It leaves out ref_chassis, in which
// kiln lists only the chassis that can send to a gateway: see docs/compatibility.md.
func southbound(t *testing.T, c *lab.Central) (lines []string) {
	rows, tables := map[string]map[string]any{}, map[string]string{}
	for decoder := json.NewDecoder(
		strings.NewReader(c.Stock("ovsdb-client -f json dump unix:%s OVN_Southbound", c.Path("ovnsb_db.sock")))); decoder.More(); {
		var table struct {
			Caption  string
			Headings []string
			Data     [][]any
		}
		if err := decoder.Decode(&table); err != nil {
			t.Fatal(err)
		}
		for _, values := range table.Data {
			row := map[string]any{}
			for i, value := range values {
				row[table.Headings[i]] = value
			}
			id := uuid.FindString(fmt.Sprint(row["_uuid"]))
			rows[id], tables[id] = row, strings.TrimSuffix(table.Caption, " table")
		}
	}
	for id, row := range rows {
		// Stock's flows have address sets of their own.
		if table := tables[id]; table != "Logical_Flow" && table != "Logical_DP_Group" &&
			!strings.HasPrefix(fmt.Sprint(row["name"]), "_rtr_lb_") {
			lines = append(lines, table+" "+spell(rows, row))
		}
	}
	slices.Sort(lines)
	return lines
}

func spell(rows map[string]map[string]any, value any) string {
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for column, content := range value {
			if slices.Contains([]string{"_uuid", "tunnel_key", "nb_cfg", "ref_chassis"}, column) {
				continue
			}
			text := spell(rows, content)
			if column == "name" && value["ports"] != nil && value["datapath"] == nil {
				_, text, _ = strings.Cut(text, "_") // a port group's name begins with a tunnel key
			}
			if text != "" {
				parts = append(parts, column+"=("+text+")")
			}
		}
	case []any:
		switch value[0] {
		case "uuid":
			row := rows[fmt.Sprint(value[1])]
			if name, ok := row["logical_port"].(string); ok {
				return name
			} else if row["encaps"] != nil {
				return spell(rows, row["name"])
			}
			return spell(rows, row)
		case "set", "map":
			members, _ := value[1].([]any)
			for _, member := range members {
				if text := spell(rows, member); text != "" {
					parts = append(parts, text)
				}
			}
		case "northd_internal_version", "kiln-northd", observe.DrawnKey, "hairpin_orig_tuple": // the last is for the chassis of 25.03
		default:
			return spell(rows, value[0]) + ":" + spell(rows, value[1])
		}
	default:
		text := uuid.ReplaceAllString(fmt.Sprint(value), "UUID")
		if strings.HasPrefix(text, "0") && strings.Contains(text, " ") {
			return natAddresses(text)
		}
		return text
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

// natAddresses puts a list in order. kiln also lists the IPv6 addresses of NAT, which stock does not announce.
func natAddresses(text string) string {
	words := slices.DeleteFunc(strings.Fields(text), func(word string) bool {
		return strings.HasPrefix(word, "fd00:9::1") || strings.HasPrefix(word, "fd00:9::2")
	})
	if !slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "10.") || word == "dynamic" }) {
		return ""
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}
