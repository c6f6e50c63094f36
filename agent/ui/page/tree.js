// The network as a tree, and the few of its nodes that a map shows.
//
// The levels are Vpc, Subnet, namespace and workload, and a branch may lack the first or the third. A scene has the
// node in focus, opened as deep as there is room for, and those that it talks to. So its size has a bound that does not
// depend on the cluster's, and each record is counted on the line between the nodes that stand for its ends.

import { byName, count, number } from "./dom.js";
import { nameOf, pathOfEnd } from "./records.js";

const mostInside = 30;
const mostPeers = 12;
const mostLines = 60;

const levels = { root: 0, vpc: 1, outside: 1, subnet: 2, namespace: 3 };
const lowestLevel = 4;
const levelOf = (node) => levels[node.type] ?? lowestLevel;

export class Tree {
  root = { id: "", type: "root", label: "Cluster", children: [], size: 0 };
  nodes = new Map([["", this.root]]);

  constructor(inventory) {
    for (const s of inventory.subnets) {
      const vpc = s.vpc && this.#add(this.root, `vpc:${s.vpc}`, "vpc", s.vpcAlias ?? s.vpc);
      if (vpc) vpc.caption = s.isRow ? "Router" : "Vpc";
      const subnet = this.#add(vpc || this.root, `subnet:${s.name}`, "subnet", s.alias ?? s.name);
      subnet.caption = s.isRow ? "Network" : "Subnet";
      subnet.detail = s.blocks.map((block) => block.network);
    }
    for (const w of inventory.workloads) {
      for (let above = this.#addWorkload(w).parent; above; above = above.parent) {
        above.size++;
        above.kind = (above.kind ?? w.kind) === w.kind ? w.kind : "workload";
      }
    }
  }

  #add(parent, id, type, label) {
    if (!this.nodes.has(id)) {
      this.nodes.set(id, { id, type, label, parent, children: [], size: 0 });
      parent.children.push(this.nodes.get(id));
    }
    return this.nodes.get(id);
  }

  // An end that the inventory lacks has no Subnet. It has ended, or is new, or is in a zone that was not read.
  #addWorkload(w) {
    const homes = new Map([
      ["Node", "subnet:join"],
      ["Subnet", `subnet:${w.name}`],
      ["Vpc", `vpc:${w.name}`],
    ]);
    let parent = this.nodes.get(w.subnet ? `subnet:${w.subnet}` : homes.get(w.kind));
    parent ??= this.#add(this.root, "unlisted", "subnet", "Not listed now");
    if (w.namespace && w.kind !== "Port") {
      parent = this.#add(parent, `namespace:${w.subnet ?? ""}/${w.namespace}`, "namespace", w.namespace);
      parent.caption = "Namespace";
    }
    const label = isRouter(w) ? "router" : (w.alias ?? w.name);
    const node = this.#add(parent, idOf(w), homes.has(w.kind) ? "host" : "workload", label);
    return Object.assign(node, { caption: w.kind, detail: w.addresses ?? (w.address && [w.address]), workload: w });
  }

  // nodeOf returns the leaf for an end of a record, which it adds if need be.
  nodeOf(end) {
    if (["Service", "LoadBalancer", "SwitchLBRule", "RouterLBRule"].includes(end.kind)) {
      const services = this.#add(this.root, "services", "outside", "Services");
      return Object.assign(this.#add(services, idOf(end), "service", nameOf(end)), { caption: end.kind });
    }
    if (end.name) return this.nodes.get(idOf(end)) ?? this.#addWorkload(end);
    const outside = this.#add(this.root, "outside", "outside", "Outside");
    return Object.assign(this.#add(outside, `address:${end.address}`, "address", end.address ?? "unknown"), { caption: "Address" });
  }

  // find returns the nodes whose name or address has some text, the closest first.
  find(text) {
    const wanted = text.toLowerCase();
    const namesOf = (node) => [node.label, node.workload ? nameOf(node.workload) : "", ...(node.detail ?? [])].map((n) => n.toLowerCase());
    const matches = [...this.nodes.values()].filter((node) => node.parent && namesOf(node).some((name) => name.includes(wanted)));
    const rank = (node) => (namesOf(node).includes(wanted) ? 0 : levelOf(node));
    return matches.sort((a, b) => rank(a) - rank(b));
  }
}

// A router's own port goes by the Subnet or the Vpc that it is of.
const isRouter = (end) => end.kind === "Subnet" || end.kind === "Vpc";

export const idOf = (end) => `${isRouter(end) ? "router-of-" : ""}${end.kind.toLowerCase()}:${pathOfEnd(end)}`;

// contentOf is like "20 Pods", or empty.
export const contentOf = (node) => (node.size > 0 ? count(node.size, node.kind === "Port" ? "port" : (node.kind ?? "workload")) : "");

// pathOf returns the nodes from the root to a node.
export const pathOf = (node) => (node ? [...pathOf(node.parent), node] : []);

function isWithin(node, ancestor) {
  while (node && node !== ancestor) node = node.parent;
  return Boolean(node);
}

// weigh returns the allowed and dropped counts of each node that has traffic.
function weigh(flows) {
  const weights = new Map();
  for (const flow of flows) {
    for (const node of new Set([...pathOf(flow.from), ...pathOf(flow.to)])) {
      const weight = weights.get(node) ?? { allowed: 0, dropped: 0 };
      weight[flow.record.isDropped ? "dropped" : "allowed"] += flow.record.count;
      weights.set(node, weight);
    }
  }
  return weights;
}

// ranked puts drops first, then traffic, then size.
function ranked(nodes, weights) {
  const of = (node, key) => weights.get(node)?.[key] ?? 0;
  return nodes.toSorted(
    (a, b) => of(b, "dropped") - of(a, "dropped") || of(b, "allowed") - of(a, "allowed") || b.size - a.size || byName(a.label, b.label),
  );
}

// opened returns the nodes that stand for all within the focus. It opens a whole level, or none of it.
function opened(focus) {
  const isLeaf = focus.parent && focus.children.length === 0;
  let nodes = isLeaf ? [focus] : focus.children;
  for (let level = levelOf(focus) + 1; level < lowestLevel; level++) {
    const opens = (node) => node.children.length > 0 && levelOf(node) <= level && (node.type !== "outside" || node.children.length <= 4);
    const deeper = nodes.flatMap((node) => (opens(node) ? node.children : [node]));
    if (deeper.length > mostInside) break;
    nodes = deeper;
  }
  return nodes;
}

// lifted returns the nodes that stand for the peers: the lowest that are few enough, and hold no part of the focus.
function lifted(peers, focus) {
  const around = new Set(pathOf(focus));
  let nodes = peers;
  for (let level = lowestLevel - 1; level > 0 && nodes.length > mostPeers; level--) {
    const lift = (node) => (around.has(node.parent) || levelOf(node.parent) < level ? node : lift(node.parent));
    nodes = [...new Set(nodes.map(lift))];
  }
  // Of two that are within each other, the outer stands for both.
  const all = new Set(nodes);
  return nodes.filter((node) => !pathOf(node.parent).some((above) => all.has(above)));
}

// fold keeps the first nodes, and lets one more stand for the others.
function fold(nodes, room, rest, standIns) {
  const kept = nodes.length > room ? nodes.slice(0, room - 1) : nodes;
  const others = nodes.slice(kept.length);
  const size = others.reduce((sum, node) => sum + node.size, 0);
  const more = { ...rest, type: "more", label: rest.label(others.length), children: [], size };
  for (const node of kept) standIns.set(node, node);
  for (const node of others) standIns.set(node, more);
}

// sceneOf returns the leaves to draw, and the lines between them. Drops come first among the lines.
export function sceneOf(tree, focusID, records) {
  const everyFlow = records.map((record) => ({ record, from: tree.nodeOf(record.from), to: tree.nodeOf(record.to) }));
  const focus = tree.nodes.get(focusID) ?? tree.root;
  const flows = everyFlow.filter((flow) => isWithin(flow.from, focus) || isWithin(flow.to, focus));
  const weights = weigh(flows);
  const peers = [...new Set(flows.flatMap((flow) => [flow.from, flow.to]))].filter((node) => !isWithin(node, focus));
  const standIns = new Map();
  fold(ranked(opened(focus), weights), mostInside, { id: "more", parent: focus, label: (n) => `${number(n)} more` }, standIns);
  const further = { id: "others", parent: tree.root, label: (n) => count(n, "other peer") };
  fold(ranked(lifted(peers, focus), weights), mostPeers, further, standIns);

  const standInOf = (node) => standIns.get(node) ?? standInOf(node.parent);
  const lines = new Map();
  for (const { record, from, to } of flows) {
    const ends = { from: standInOf(from), to: standInOf(to) };
    const id = JSON.stringify([ends.from.id, ends.to.id, record.isDropped]);
    const line = lines.get(id) ?? { id, ...ends, isDropped: record.isDropped, count: 0, ports: new Set(), record };
    line.count += record.count;
    line.ports.add(record.port ? `${record.protocol}/${record.port}` : record.protocol);
    lines.set(id, line);
  }
  const sorted = [...lines.values()].sort((a, b) => b.isDropped - a.isDropped || b.count - a.count);
  return {
    focus,
    weights,
    leaves: [...new Set(standIns.values())],
    contents: ranked(focus.children, weights),
    lines: sorted.slice(0, mostLines),
    omittedLines: Math.max(0, sorted.length - mostLines),
  };
}
