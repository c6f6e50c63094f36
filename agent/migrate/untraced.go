package migrate

import (
	"slices"
	"strings"

	"kiln/datapath/ether"
	"kiln/ovsdb"
)

// tracedFields are those in which the compared packets differ.
var tracedFields = []string{
	"inport", "outport", "ip", "ip4", "ip6", "ip4.src", "ip4.dst", "ip6.src", "ip6.dst", "icmp", "icmp4", "icmp6",
	"tcp", "udp", "sctp", "tcp.dst", "udp.dst", "sctp.dst",
}

// untracedWords returns the fields and values of a match's clauses that have another field.
func untracedWords(match string) (words []string) {
	isOtherField := func(word string) bool {
		_, notAnAddress := ether.ParseIP(word)
		return notAnAddress != nil && !strings.ContainsAny(word[:1], `"$@0123456789`) && !slices.Contains(tracedFields, word)
	}
	for clause := range strings.SplitSeq(match, "&&") {
		own := token.FindAllString(clause, -1)
		if slices.ContainsFunc(own, isOtherField) {
			words = append(words, own...)
		}
	}
	return words
}

// forbidding returns the ACLs and router policies that drop.
func forbidding(north *ovsdb.Snapshot) (list []*ovsdb.Row) {
	for _, table := range []string{"ACL", "Logical_Router_Policy"} {
		for row := range north.Rows(table) {
			action := ovsdb.Column[string]("action").Of(row)
			if action == "drop" || action == "reject" {
				list = append(list, row)
			}
		}
	}
	return list
}

// checkUntraced is for the drops that no trace would miss. Each needs a successor with the same fields and values.
func (p *Plan) checkUntraced(before, after *ovsdb.Snapshot) {
	matchOf := ovsdb.Column[string]("match").Of
	successors := map[string]bool{}
	signature := func(row *ovsdb.Row) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(untracedWords(matchOf(row))))), " ")
	}
	for _, row := range forbidding(after) {
		successors[signature(row)] = true
	}
	for _, row := range forbidding(before) {
		own := signature(row)
		if own != "" && !successors[own] {
			p.stop(describe(row), "it drops %q, and no object does that in kiln: put it into a Subnet's acls, or delete it", matchOf(row))
		}
	}
}
