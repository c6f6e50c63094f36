// Draws a scene with Cytoscape.js. Names go in only as data, and never into a selector.

import cytoscape from "./cytoscape/cytoscape.esm.min.mjs";
import { printable } from "./dom.js";
import { bendOf, boxPadding, layOut } from "./layout.js";
import { contentOf } from "./tree.js";

// With more lines than these, only drops have a label; and then none has, and the allowed ones are faint. Pointing shows all.
const mostLabelledLines = 4;
const mostPlainLines = 20;
const largestFit = 1.2;

export class Graph {
  #cy;
  #scene = null;
  #layout = { key: "" };
  // isMoved means that the user has chosen what to see, which new traffic must not undo.
  #isMoved = false;

  // The choices are told of a click on a node, and on a line.
  constructor(container, choices, signal) {
    const cy = cytoscape({
      container,
      style: styleOf(container),
      minZoom: 0.15,
      maxZoom: 2.5,
      autoungrabify: true,
      autounselectify: true,
      boxSelectionEnabled: false,
    });
    this.#cy = cy;
    cy.on("tap", "node", ({ target }) => choices.node(target.scratch("shown")));
    cy.on("tap", "edge", ({ target }) => choices.line(target.scratch("shown")));
    cy.on("mouseover", "node, edge", ({ target }) => this.#point(target));
    cy.on("mouseout", "node, edge", () => this.#point(null));
    cy.on("dragpan scrollzoom pinchzoom", () => (this.#isMoved = true));
    container.addEventListener("keydown", (event) => this.#press(event));
    addEventListener("themechange", () => cy.style(styleOf(container)), { signal });
    const sizes = new ResizeObserver(() => {
      cy.resize();
      if (this.#scene) this.show(this.#scene);
    });
    sizes.observe(container);
    signal.addEventListener("abort", () => {
      sizes.disconnect();
      cy.destroy();
    });
  }

  show(scene) {
    const cy = this.#cy;
    if (scene.focus.id !== this.#scene?.focus.id) this.#isMoved = false;
    this.#scene = scene;
    // The map holds still while traffic comes and goes among the same nodes.
    const nodes = scene.leaves.map((leaf) => [leaf.id, leaf.parent?.id]).sort();
    const key = JSON.stringify([cy.width(), cy.height(), scene.focus.id, scene.lines.length > 0, nodes]);
    const isNew = key !== this.#layout.key;
    if (isNew) this.#layout = { key, bends: new Map(), ...layOut(scene, cy.width() / cy.height() || 1) };
    const { boxes, places } = this.#layout;
    const elements = [
      ...boxes.map((box) => boxOf(box, scene)),
      ...scene.leaves.map((leaf) => ({ ...leafOf(leaf, scene), position: { ...places.get(leaf.id) } })),
      ...scene.lines.filter((line) => line.from !== line.to).map((line) => this.#edgeOf(line, places)),
    ];
    cy.batch(() => {
      const wanted = new Set(elements.map((element) => element.data.id));
      cy.elements()
        .filter((element) => isNew || !wanted.has(element.id()))
        .remove();
      for (const { shown, ...element } of elements) {
        const old = cy.getElementById(element.data.id);
        const drawn = old.nonempty() ? old.data(element.data) : cy.add(element);
        drawn.scratch("shown", shown);
      }
      const troubled = new Set(scene.lines.filter((line) => line.isDropped && line.from === line.to).map((line) => line.from.id));
      cy.nodes().forEach((node) => void node.toggleClass("troubled", troubled.has(node.id())));
      cy.edges(".allowed").toggleClass("bare", cy.edges().length > mostLabelledLines);
      cy.edges().toggleClass("crowded", cy.edges().length > mostPlainLines);
    });
    if (isNew && !this.#isMoved) this.fit();
  }

  #edgeOf(line, places) {
    const { bends } = this.#layout;
    if (!bends.has(line.id)) bends.set(line.id, bendOf(line, places));
    const ports = [...line.ports];
    const text = printable(ports.length > 2 ? `${ports.length} ports` : ports.join(" "));
    const width = Math.min(2.6, 1.3 + Math.log10(line.count) / 4);
    const data = { id: line.id, source: line.from.id, target: line.to.id, bend: bends.get(line.id), label: text, width };
    return { group: "edges", shown: line, data, classes: line.isDropped ? "dropped" : "allowed" };
  }

  // point dims all but one element's own lines.
  #point(element) {
    const cy = this.#cy;
    cy.container().style.cursor = element ? "pointer" : "";
    cy.elements().removeClass("dim lit");
    if (!element || element.isParent()) return;
    const own = element.isEdge() ? element : element.connectedEdges();
    cy.edges().difference(own).addClass("dim");
    own.union(element).addClass("lit");
  }

  // pointAt does for the keyboard what the mouse does by itself.
  pointAt(id) {
    const element = this.#cy.getElementById(id ?? "");
    this.#point(element.nonempty() ? element : null);
  }

  fit() {
    const cy = this.#cy;
    this.#isMoved = false;
    cy.fit(undefined, 18);
    if (cy.zoom() > largestFit) cy.zoom(largestFit).center();
  }

  zoom(factor) {
    const cy = this.#cy;
    this.#isMoved = true;
    cy.zoom({ level: cy.zoom() * factor, renderedPosition: { x: cy.width() / 2, y: cy.height() / 2 } });
  }

  #press(event) {
    const pan = (x, y) => {
      this.#isMoved = true;
      this.#cy.panBy({ x, y });
    };
    const step = 60;
    const action = {
      ArrowLeft: () => pan(step, 0),
      ArrowRight: () => pan(-step, 0),
      ArrowUp: () => pan(0, step),
      ArrowDown: () => pan(0, -step),
      "+": () => this.zoom(1.25),
      "=": () => this.zoom(1.25),
      "-": () => this.zoom(0.8),
      0: () => this.fit(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}

// clipped keeps both ends, as Pods of one kind differ only in their last letters.
function clipped(text, room) {
  const letters = [...printable(text).replace(/\s/g, " ")];
  return letters.length <= room ? letters.join("") : `${letters.slice(0, room - 7).join("")}…${letters.slice(-6).join("")}`;
}

const parentOf = (node) => node.parent?.id || undefined;

function boxOf(node, scene) {
  const caption = node.type === "namespace" ? "" : (node.caption ?? "");
  const data = { id: node.id, parent: parentOf(node), label: `${caption} ${clipped(node.label, 18)}`.trim() };
  return { group: "nodes", shown: node, data, classes: ["box", node.type, node.id === scene.focus.id ? "focus" : ""] };
}

function leafOf(node, scene) {
  const label = `${clipped(node.label, 16)}\n${contentOf(node)}`.trim();
  const data = { id: node.id, parent: parentOf(node), label, size: Math.min(34, 24 + 3 * Math.log10(node.size + 1)) };
  return { group: "nodes", shown: node, data, classes: ["leaf", node.type, node.id === scene.focus.id ? "focus" : ""] };
}

function styleOf(container) {
  const computed = getComputedStyle(container);
  const colour = (name) => computed.getPropertyValue(`--${name}`).trim();
  const text = { "font-family": computed.fontFamily, color: colour("text"), "font-size": 13, "overlay-opacity": 0 };
  const backed = { "text-background-color": colour("card"), "text-background-opacity": 0.9, "text-background-padding": 2 };
  const rules = {
    node: { ...text, label: "data(label)" },
    ".box": {
      shape: "round-rectangle",
      "corner-radius": 10,
      padding: boxPadding,
      "min-width": 110,
      "border-width": 1,
      "border-color": colour("line"),
      "background-color": colour("card"),
      color: colour("dim"),
      "font-size": 12,
      "text-valign": "top",
      "text-margin-y": -4,
      "z-compound-depth": "auto",
    },
    ".box.vpc, .box.outside": { "background-color": colour("page"), "font-weight": 600, color: colour("text"), "font-size": 13 },
    ".box.outside": { "border-style": "dashed", "border-color": colour("faint") },
    ".box.namespace": { "background-color": colour("accent-soft"), "border-width": 0, color: colour("accent"), padding: 8 },
    ".box.focus": { "border-width": 1.5, "border-color": colour("accent") },
    ".leaf": {
      width: "data(size)",
      height: "data(size)",
      "font-size": 14,
      "text-valign": "bottom",
      "text-margin-y": 6,
      "text-wrap": "wrap",
      "line-height": 1.25,
      "background-color": colour("accent"),
      "text-outline-width": 2,
      "text-outline-color": colour("card"),
      "text-outline-opacity": 0.7,
    },
    ".leaf.namespace, .leaf.subnet, .leaf.vpc": {
      shape: "round-rectangle",
      "background-color": colour("accent-soft"),
      "border-width": 2,
      "border-color": colour("accent"),
    },
    ".leaf.subnet": { shape: "round-hexagon" },
    ".leaf.vpc": { shape: "round-octagon" },
    ".leaf.host": { shape: "round-rectangle", "background-color": colour("faint") },
    ".leaf.address, .leaf.outside, .leaf.service": { shape: "round-diamond", "background-color": colour("faint"), width: 28, height: 28 },
    ".leaf.more": { "background-color": colour("card"), "border-width": 2, "border-style": "dotted", "border-color": colour("dim") },
    ".leaf.troubled": {
      "background-color": colour("bad-soft"),
      "border-width": 2,
      "border-style": "dashed",
      "border-color": colour("bad"),
    },
    ".leaf.focus, .leaf.lit": { "outline-width": 3, "outline-offset": 2, "outline-color": colour("accent"), "outline-opacity": 0.4 },
    edge: {
      ...text,
      ...backed,
      label: "data(label)",
      "font-size": 11,
      width: "data(width)",
      "curve-style": "unbundled-bezier",
      "control-point-distances": "data(bend)",
      "control-point-weights": 0.5,
      "target-arrow-shape": "triangle",
      "arrow-scale": 0.95,
      "source-distance-from-node": 3,
      "target-distance-from-node": 3,
      "text-background-shape": "round-rectangle",
      "line-color": colour("good"),
      "target-arrow-color": colour("good"),
      color: colour("good"),
    },
    "edge.dropped": { "line-style": "dashed", "line-color": colour("bad"), "target-arrow-color": colour("bad"), color: colour("bad") },
    "edge.allowed": { "line-opacity": 0.75 },
    "edge.dropped, edge.lit": { "z-index": 1, "font-size": 12 },
    "edge.crowded, edge.bare": { label: "" },
    "edge.crowded.allowed": { opacity: 0.22, width: 1.2 },
    "edge.dim": { opacity: 0.08 },
    "edge.lit": { opacity: 1, label: "data(label)" },
  };
  return Object.entries(rules).map(([selector, style]) => ({ selector, style }));
}
