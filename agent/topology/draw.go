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

func (p Port) label() string {
	state := ""
	if p.Type == "" && !p.Up {
		state = "DOWN"
	}
	return line(cmp.Or(p.Type, "port"), p.Name, phrase("(", p.Object, ")"), strings.Join(p.Addresses, ", "), phrase("to ", p.Network, ""),
		phrase("on ", p.Chassis, ""), state)
}

type branch struct {
	text     string
	children []branch
}

func (b branch) write(w io.Writer, own, below string) {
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
		for _, p := range unshown[name][0].Ports {
			b.children = append(b.children, branch{text: p.label()})
		}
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
		root.write(w, "", "")
	}
	for _, s := range t.Switches {
		if len(unshown[s.Name]) > 0 {
			take(s.Name).write(w, "", "")
		}
	}
}

func quoted(words ...string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(line(words...)) + `"`
}

// WriteDOT writes a graph for Graphviz.
func (t Topology) WriteDOT(w io.Writer) {
	fmt.Fprintln(w, "graph kiln {\n  rankdir=LR;")
	for _, r := range t.Routers {
		fmt.Fprintf(w, "  %s [shape=ellipse, label=%s];\n", quoted("router", r.Name), quoted(r.label()))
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
		for _, p := range s.Ports {
			fmt.Fprintf(w, "  %s [shape=plain, label=%s];\n  %s -- %[1]s;\n", quoted("port", p.Name), quoted(p.label()),
				quoted("switch", s.Name))
		}
	}
	fmt.Fprintln(w, "}")
}
