// Reference writes the pages of the manual that follow from the code, into docs/reference.
package main

//go:generate go run .

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

const directory = "../../docs/reference"

var pages = map[string]func(*page){
	"settings.md":   writeSettings,
	"commands.md":   writeCommands,
	"kinds.md":      writeKinds,
	"metrics.md":    writeMetrics,
	"northbound.md": writeNorthbound,
}

// A page is Markdown.
type page struct{ strings.Builder }

// block adds a heading or a paragraph.
func (p *page) block(format string, args ...any) { fmt.Fprintf(p, "\n"+format+"\n", args...) }

func (p *page) table(headings ...string) {
	p.WriteString("\n")
	p.row(headings...)
	p.WriteString(strings.Repeat("| --- ", len(headings)) + "|\n")
}

func (p *page) row(cells ...string) {
	for _, cell := range cells {
		p.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	p.WriteString("|\n")
}

// code sets each name as code, with commas between.
func code(names ...string) string {
	var list []string
	for _, name := range names {
		if name != "" {
			list = append(list, "`"+name+"`")
		}
	}
	return strings.Join(list, ", ")
}

func yes(holds bool) string {
	if holds {
		return "yes"
	}
	return ""
}

func content(name string) string {
	var p page
	p.WriteString("<!-- Made by `go generate ./config/...`. Do not edit. -->\n")
	pages[name](&p)
	return p.String()
}

func main() {
	for name := range pages {
		err := os.WriteFile(filepath.Join(directory, name), []byte(content(name)), 0o644)
		if err != nil {
			log.Fatal(err)
		}
	}
}
