// Package page uses the page of `kiln ui` in a real Chromium.
package page

import (
	"fmt"
	"testing"

	"kiln/e2e/browser"
	"kiln/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// startUI runs `kiln ui` on a host. Each run needs a name of its own.
func startUI(t *testing.T, h *lab.Host, name string) (_ *lab.Process, link string) {
	ui := h.Start(h.Path(name+".log"), "env", "KILN_CONFIG=/dev/null", lab.Binary(), "ui", "--run-dir", h.Dir)
	return ui, browser.LinkOf(t, ui)
}

// graph is the Cytoscape.js that draws the map.
const graph = `document.querySelector(".canvas")?._cyreg?.cy`

func leaf(id string) string {
	return fmt.Sprintf(`%s?.getElementById(%q).filter(".leaf")[0]`, graph, id)
}

// line is the edge between two leaves, which is "allowed" or "dropped".
func line(from, to, verdict string) string {
	return fmt.Sprintf(`%s?.edgesTo(%s ?? []).filter(".%s")[0]`, leaf(from), leaf(to), verdict)
}

// clickOn uses the mouse on a node or an edge of the map.
func clickOn(tab *browser.Tab, element string) {
	tab.Await(element)
	tab.ClickAt(browser.Value[browser.Point](tab, `(async () => {
		await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
		const e = `+element+`;
		const box = e.cy().container().getBoundingClientRect();
		const p = e.isEdge() ? e.renderedMidpoint() : e.renderedPosition();
		return {x: box.x + p.x, y: box.y + p.y};
	})()`))
}

// expectNoOverflow fails if the page has to be scrolled sideways.
func expectNoOverflow(tab *browser.Tab) {
	tab.Await(`document.documentElement.scrollWidth <= document.documentElement.clientWidth`)
}
