// The Map: Vpcs, Subnets and namespaces, with the connections and drops between them.
// The panel beside it has the same as links, for the keyboard and for screen readers.

import { follow, inventory, renewable } from "./api.js";
import { badge, count, empty, field, fill, h, input, note, number, select } from "./dom.js";
import { Graph } from "./graph.js";
import { caveatsOf, nameOf, observe, pathOfEnd, periods, traceNameOf } from "./records.js";
import { go, link, showIn, valuesOf } from "./route.js";
import { contentOf, pathOf, sceneOf, Tree } from "./tree.js";

const mostListed = 50;
const mostRecords = 5000;

export function mapView(root, signal) {
  const states = { inventory: h("div"), traffic: h("div"), gaps: h("div"), caveats: h("div") };
  const crumbs = h("nav.crumbs", { "aria-label": "Place on the map" });
  const canvas = h("div.canvas", { tabindex: 0, role: "img", "aria-label": "The map. Arrows move it, + and - zoom, and 0 fits it." });
  const blank = h("div.blank");
  const lists = h("div");
  const search = input("", { type: "search", placeholder: "Find a Pod, namespace or address", "aria-label": "Find on the map" });
  const form = h(
    "form.row",
    { change: () => go("map", { at: settings.at, ...valuesOf(form) }) },
    field("Show", select("verdict", { "": "All", dropped: "Only drops" })),
    field("Of the last", select("since", periods)),
  );
  const pointAt = (event) => graph.pointAt(event.target.closest("[data-key]")?.dataset.key);
  const unpoint = () => graph.pointAt(null);
  const panel = h(
    "aside.card.panel",
    { tabindex: -1, focusin: pointAt, mouseover: pointAt, focusout: unpoint, mouseleave: unpoint },
    h("div.inset", search),
    lists,
  );
  const tool = (label, text, click) => h("button", { type: "button", "aria-label": label, title: label, click }, text);
  const tools = h(
    "div.zoom",
    tool("Zoom in", "+", () => graph.zoom(1.25)),
    tool("Zoom out", "−", () => graph.zoom(0.8)),
    tool("Fit", "Fit", () => graph.fit()),
  );
  const legend = h("div.legend", h("span.allowed", "allowed"), h("span.dropped", "dropped"), h("span.troubled", "drops within"));
  root.append(
    h("h1.unseen", "Map"),
    h("div.bar", crumbs, form),
    states.inventory,
    states.traffic,
    states.gaps,
    h("div.map", h("section.card.stage", canvas, blank, tools, legend), panel),
    states.caveats,
  );

  let settings = null;
  let found = null;
  let report = null;
  let tree = null;
  let scene = null;
  const placeOf = (node) => link("map", { ...settings, at: node.id });
  const graph = new Graph(
    canvas,
    {
      node: (node) => (node.type === "more" ? search.focus() : (location.hash = placeOf(node))),
      line: (line) => (location.hash = recordsOf(line, settings)),
    },
    signal,
  );

  const drawLists = () => {
    if (!scene) return;
    const text = search.value.trim();
    fill(lists, text ? matchesOf(tree.find(text), scene, placeOf) : summaryOf(scene, report, settings, placeOf));
  };
  // The tree is made anew, so that ends which are only in records leave with those.
  const draw = () => {
    if (signal.aborted || (!found && !report)) return;
    tree = new Tree(found ?? { subnets: [], workloads: [] });
    scene = sceneOf(tree, settings.at ?? "", report?.records ?? []);
    graph.show(scene);
    drawLists();
    fill(
      crumbs,
      pathOf(scene.focus).map((node) => h("a", { href: placeOf(node), "aria-current": node === scene.focus && "true" }, node.label)),
    );
    const isMissing = found && settings.at && !tree.nodes.has(settings.at);
    fill(
      blank,
      isMissing && note("warn", `There is no ${settings.at} now, so this is the whole cluster.`),
      found && tree.root.children.length === 0 && empty("Nothing to draw", "There is no Subnet and no logical switch yet."),
    );
    const caveats = caveatsOf(report);
    fill(
      states.gaps,
      caveats.filter((c) => c.isGrave).map((c) => note("warn", c.text)),
    );
    fill(
      states.caveats,
      [...(found?.gaps ?? []), ...caveats.filter((c) => !c.isGrave).map((c) => c.text)].map((text) => h("p.foot", text)),
    );
  };

  search.addEventListener("input", drawLists);
  search.addEventListener("keydown", (event) => event.key === "Enter" && search.value && lists.querySelector("a")?.click());

  const renew = renewable(signal);
  const watch = () => {
    const own = renew();
    follow({ state: states.traffic, failure: "Traffic cannot be shown", every: 3000, signal: own }, async () => {
      const narrowed = scene ? filterOf(scene.focus) : {};
      report = await trafficOf({ ...narrowed, verdict: settings.verdict, since: settings.since }, own);
      draw();
    });
  };
  // The inventory tells which traffic to ask for. If it fails, the records alone still make a map.
  let isWatching = false;
  const words = { waiting: "Reading the network…", failure: "The network cannot be read" };
  follow({ state: states.inventory, ...words, every: 20_000, signal }, async () => {
    try {
      found = await inventory(signal);
      draw();
    } finally {
      if (!isWatching) watch();
      isWatching = true;
    }
  });
  return (next) => {
    settings = next;
    search.value = "";
    showIn(form, settings);
    draw();
    if (isWatching) watch();
  };
}

// trafficOf asks for the drops by themselves if there are too many records, so that allowed traffic hides none.
async function trafficOf(filters, signal) {
  const report = await observe(filters, mostRecords, signal);
  if (filters.verdict || !report.omitted) return report;
  const drops = await observe({ ...filters, verdict: "dropped" }, mostRecords, signal);
  const records = [...drops.records, ...report.records.filter((record) => !record.isDropped)];
  return { ...report, records, omitted: Math.max(0, report.records.length + report.omitted - records.length) };
}

const recordedNameOf = (w) => (w.kind === "Port" ? (w.alias ?? w.name) : pathOfEnd(w));

// filterOf returns the filter of Connections that comes closest to a node, if there is one.
function filterOf(node) {
  if (node.type === "namespace") return { namespace: node.label };
  if (node.type === "address") return { address: node.label };
  if (node.workload) return { pod: recordedNameOf(node.workload) };
  return node.type === "subnet" && node.detail?.length === 1 ? { address: node.detail[0] } : {};
}

function recordsOf(line, settings) {
  const verdict = line.isDropped ? "dropped" : "allowed";
  const sideOf = (node, side) => (node.workload ? { [side]: recordedNameOf(node.workload) } : filterOf(node));
  const filter = { ...sideOf(line.from, "from"), ...sideOf(line.to, "to") };
  return link("connections", { ...filter, verdict, since: settings.since, open: line.record.key });
}

const fullNameOf = (node) => (node.workload?.namespace ? nameOf(node.workload) : node.label);

function nodeItem(node, scene, placeOf, name = node.label) {
  const dropped = scene.weights.get(node)?.dropped;
  const detail = [node.caption, contentOf(node) || node.detail?.[0]].filter(Boolean).join(" · ");
  return h(
    "li",
    h(
      "a",
      { href: placeOf(node), "data-key": node.id },
      h("span", name, h("small", detail)),
      dropped > 0 && badge("bad", `${number(dropped)} dropped`),
    ),
  );
}

function listOf(items, itemOf) {
  const rest = items.length - mostListed;
  return [
    h("ul.items", items.slice(0, mostListed).map(itemOf)),
    rest > 0 && h("p.foot", `And ${number(rest)} more. Find one by its name.`),
  ];
}

function matchesOf(nodes, scene, placeOf) {
  if (nodes.length === 0) return empty("No match", "Nothing has that in its name or address.");
  return [h("h2", count(nodes.length, "match", "matches")), listOf(nodes, (node) => nodeItem(node, scene, placeOf, fullNameOf(node)))];
}

function summaryOf(scene, report, settings, placeOf) {
  const { focus, lines } = scene;
  const lineItem = (line) =>
    h(
      "li",
      h(
        "a",
        { href: recordsOf(line, settings), "data-key": line.id },
        h(
          "span",
          line.from === line.to ? `within ${fullNameOf(line.from)}` : `${fullNameOf(line.from)} → ${fullNameOf(line.to)}`,
          h("small", [...line.ports].slice(0, 4).join(", "), line.ports.size > 4 && ", …"),
        ),
        badge(line.isDropped ? "bad" : "good", `${number(line.count)} ${line.isDropped ? "dropped" : "allowed"}`),
      ),
    );
  const facts = [focus.caption, ...(focus.detail ?? []), focus.workload?.host && `on ${focus.workload.host}`].filter(Boolean);
  const filter = filterOf(focus);
  return [
    focus.parent &&
      h(
        "div.inset.facts",
        h("strong", fullNameOf(focus)),
        h("small", facts.join(" · ")),
        h(
          "p.links",
          Object.keys(filter).length > 0 && h("a", { href: link("connections", { ...filter, since: settings.since }) }, "Connections"),
          focus.workload && h("a", { href: link("trace", { from: traceNameOf(focus.workload) }) }, "Trace from here"),
          focus.workload && h("a", { href: link("trace", { to: traceNameOf(focus.workload) }) }, "Trace to here"),
        ),
      ),
    scene.contents.length > 0 && [h("h2", "Inside"), listOf(scene.contents, (node) => nodeItem(node, scene, placeOf))],
    h("h2", "Traffic"),
    !report && h("p.foot", "No host has told of its traffic yet."),
    report && lines.length === 0 && h("p.foot", "Nothing was recorded here in this time."),
    h("ul.items", lines.map(lineItem)),
    scene.omittedLines > 0 && h("p.foot", `${count(scene.omittedLines, "lesser line is", "lesser lines are")} not drawn. Go further in.`),
  ];
}
