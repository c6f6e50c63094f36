package topology

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
)

// line joins those words that are not empty. A name cannot break the line, or steer a terminal.
func line(words ...string) string {
	return strings.Map(func(c rune) rune {
		if !unicode.IsPrint(c) {
			return '?'
		}
		return c
	}, strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " "))
}

func phrase(before, text, after string) string {
	if text == "" {
		return ""
	}
	return before + text + after
}

func (r Router) label() string {
	return line("router", r.Name, phrase("(", r.Object, ")"), phrase("on ", r.Chassis, ""))
}

func (s Switch) label() string {
	return line("switch", s.Name, phrase("(", s.Object, ")"), phrase("leads out by ", s.Gateways, ""))
}

func (l Link) label() string {
	if len(l.Gateways) == 0 {
		return line(l.Networks...)
	}
	return line(line(l.Networks...), "gateway on", cmp.Or(l.Active, "none"), "of", strings.Join(l.Gateways, ", "))
}

func (t NAT) label() string {
	return line("nat", t.Type, phrase("(", t.Object, ")"), t.ExternalIP, "for", t.LogicalIP, phrase("at ", t.Port, ""))
}

func (b Balancer) label() string {
	var vips []string
	for _, vip := range b.VIPs {
		vips = append(vips, line(vip.Address, "to", cmp.Or(strings.Join(vip.Backends, ", "), "none")))
	}
	return line("load balancer", b.Name, phrase("(", b.Object, ")"), b.Protocol, strings.Join(vips, "; "))
}

func labelsOf[T interface{ label() string }](list []T) (labels []string) {
	for _, item := range list {
		labels = append(labels, item.label())
	}
	return labels
}

func (r Router) translations() []string { return append(labelsOf(r.NAT), labelsOf(r.Balancers)...) }

type branch struct {
	text     string
	children []branch
}

func (b *branch) addLeaves(texts []string) {
	for _, text := range texts {
		b.children = append(b.children, branch{text: text})
	}
}

func (b *branch) write(w io.Writer, own, below string) {
	fmt.Fprintln(w, own+b.text)
	for i, child := range b.children {
		if i == len(b.children)-1 {
			child.write(w, below+"└── ", below+"    ")
		} else {
			child.write(w, below+"├── ", below+"│   ")
		}
	}
}

// WriteTree shows each switch's ports once, under the first router that it has.
func (t Topology) WriteTree(w io.Writer) {
	unshown := map[string][]Switch{}
	for _, s := range t.Switches {
		unshown[s.Name] = append(unshown[s.Name], s)
	}
	take := func(name string) (b branch) {
		if len(unshown[name]) == 0 {
			return branch{text: line("switch", name, "(see above)")}
		}
		b.text = unshown[name][0].label()
		b.addLeaves(labelsOf(unshown[name][0].Ports))
		b.addLeaves(labelsOf(unshown[name][0].Balancers))
		unshown[name] = unshown[name][1:]
		return b
	}
	for _, r := range t.Routers {
		root := branch{text: r.label()}
		for _, l := range r.Links {
			b := branch{text: line("port", l.Name, phrase("to router ", l.Router, ""))}
			if l.Switch != "" {
				b = take(l.Switch)
			}
			b.text += " " + l.label()
			root.children = append(root.children, b)
		}
		root.addLeaves(r.translations())
		root.write(w, "", "")
	}
	for _, s := range t.Switches {
		if len(unshown[s.Name]) > 0 {
			root := take(s.Name)
			root.write(w, "", "")
		}
	}
}

func quoted(words ...string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(line(words...)) + `"`
}

// writeNotes draws lines of text beside a switch or a router.
func writeNotes(w io.Writer, kind, name string, texts []string) {
	for i, text := range texts {
		id := quoted("note", fmt.Sprint(i), "of", kind, name)
		fmt.Fprintf(w, "  %s [shape=note, label=%s];\n", id, quoted(text))
		fmt.Fprintf(w, "  %s -- %s [style=dotted];\n", quoted(kind, name), id)
	}
}

// WriteDOT writes a graph for Graphviz.
func (t Topology) WriteDOT(w io.Writer) {
	fmt.Fprintln(w, "graph kiln {\n  rankdir=LR;")
	for _, r := range t.Routers {
		fmt.Fprintf(w, "  %s [shape=ellipse, label=%s];\n", quoted("router", r.Name), quoted(r.label()))
		writeNotes(w, "router", r.Name, r.translations())
		for _, l := range r.Links {
			if l.Switch != "" {
				fmt.Fprintf(w, "  %s -- %s [label=%s];\n", quoted("router", r.Name), quoted("switch", l.Switch), quoted(l.label()))
			} else if l.Router > r.Name {
				fmt.Fprintf(w, "  %s -- %s [label=%s];\n", quoted("router", r.Name), quoted("router", l.Router), quoted(l.label()))
			}
		}
	}
	for _, s := range t.Switches {
		fmt.Fprintf(w, "  %s [shape=box, label=%s];\n", quoted("switch", s.Name), quoted(s.label()))
		writeNotes(w, "switch", s.Name, labelsOf(s.Balancers))
		for _, p := range s.Ports {
			fmt.Fprintf(w, "  %s [shape=plain, label=%s];\n  %s -- %[1]s;\n", quoted("port", p.Name), quoted(p.label()),
				quoted("switch", s.Name))
			for _, parent := range p.Parents {
				fmt.Fprintf(w, "  %s -- %s [style=dashed];\n", quoted("port", p.Name), quoted("port", parent))
			}
		}
	}
	fmt.Fprintln(w, "}")
}
