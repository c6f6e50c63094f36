// Places a scene: boxes within boxes, each with its contents in rows.

import { byName } from "./dom.js";
import { pathOf } from "./tree.js";

// A leaf has room for its label below it. A box has its own label above it.
const cell = { width: 116, height: 70 };
export const boxPadding = 14;
const boxLabel = 18;
const gap = 12;

// A larger scene stays in order of name, by which things are easier to find.
const mostToRearrange = 20;

// layOut returns the boxes around the leaves, outermost first, and each leaf's centre. The whole has about the shape asked for.
export function layOut({ leaves, lines }, aspect) {
  const inside = new Map();
  for (const node of new Set(leaves.flatMap((leaf) => pathOf(leaf).slice(1)))) {
    inside.set(node.parent, [...(inside.get(node.parent) ?? []), node].sort(inOrder));
  }
  const [root, ...boxes] = inside.keys();
  if (!root) return { boxes, places: new Map() };
  const blockOf = (node, shape) => {
    if (!inside.has(node)) return { ...cell, places: [[node, cell.width / 2, cell.height / 2]] };
    const blocks = inside.get(node).map((child) => blockOf(child, shape));
    return node === root ? pack(blocks, aspect) : framed(pack(blocks, shape));
  };
  // A layout is the better, the larger it can be drawn and the shorter its lines are.
  const attempt = (shape) => {
    const block = blockOf(root, shape);
    const places = new Map(block.places.map(([node, x, y]) => [node.id, { x, y }]));
    const length = lines.reduce((sum, line) => sum + distance(places.get(line.from.id), places.get(line.to.id)), 0);
    return { places, cost: extentOf(block, aspect) + length / Math.max(lines.length, 1) };
  };
  const bestShape = () => [1.6, 1, 2.5, 0.6, 4].map(attempt).reduce((a, b) => (b.cost < a.cost ? b : a));
  let best = bestShape();
  if (leaves.length > mostToRearrange || lines.length === 0) return { boxes, places: best.places };
  for (const children of inside.values()) {
    for (let i = 1; i < children.length; i++) {
      for (let j = 0; j < i; j++) {
        const swap = () => ([children[i], children[j]] = [children[j], children[i]]);
        swap();
        const tried = bestShape();
        if (tried.cost < best.cost - 1) best = tried;
        else swap();
      }
    }
  }
  return { boxes, places: best.places };
}

const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
const comesLast = (node) => node.type === "more" || node.type === "outside";
const inOrder = (a, b) => comesLast(a) - comesLast(b) || byName(a.label, b.label);
const extentOf = (block, aspect) => Math.max(block.width / aspect, block.height);
const moved = (block, dx, dy) => block.places.map(([node, x, y]) => [node, x + dx, y + dy]);

function framed(block) {
  return {
    width: block.width + 2 * boxPadding,
    height: block.height + 2 * boxPadding + boxLabel,
    places: moved(block, boxPadding, boxPadding + boxLabel),
  };
}

// pack puts blocks in rows, of the width that comes closest to a shape.
function pack(blocks, aspect) {
  let width = 0;
  let best = null;
  for (const block of blocks) {
    width += block.width + gap;
    const packed = inRows(blocks, width);
    if (!best || extentOf(packed, aspect) <= extentOf(best, aspect)) best = packed;
  }
  return best;
}

function inRows(blocks, room) {
  const rows = [];
  for (const block of blocks) {
    if (rows.length === 0 || rows.at(-1).width + block.width + gap > room) rows.push({ blocks: [], width: 0, height: 0 });
    const row = rows.at(-1);
    row.blocks.push(block);
    row.width += block.width + gap;
    row.height = Math.max(row.height, block.height);
  }
  const width = Math.max(...rows.map((row) => row.width));
  const places = [];
  let y = 0;
  for (const row of rows) {
    let x = (width - row.width) / 2;
    for (const block of row.blocks) {
      places.push(...moved(block, x, y + (row.height - block.height) / 2));
      x += block.width + gap;
    }
    y += row.height + gap;
  }
  return { width: width - gap, height: y - gap, places };
}

// bendOf returns how far a line bows to the side, so that it seems to end at no other leaf, and crosses no label.
// An allowed and a dropped line between the same ends take different bends, as do those of the way back.
export function bendOf(line, places) {
  const from = places.get(line.from.id);
  const to = places.get(line.to.id);
  const length = distance(from, to) || 1;
  const normal = { x: (from.y - to.y) / length, y: (to.x - from.x) / length };
  const collisions = (bend) => {
    let hits = 0;
    for (let t = 0.04; t < 1; t += 0.04) {
      const bow = 2 * t * (1 - t) * bend;
      const x = from.x + t * (to.x - from.x) + bow * normal.x;
      const y = from.y + t * (to.y - from.y) + bow * normal.y;
      for (const [id, place] of places) {
        const isEnd = id === line.from.id || id === line.to.id;
        if (!isEnd && Math.hypot(x - place.x, y - place.y) < 30) hits += 3;
        if (Math.abs(x - place.x) < 34 && Math.abs(y - place.y - 28) < 10) hits++;
      }
    }
    return hits;
  };
  const bends = line.isDropped ? [-44, 50, -95, 100, -150, 155, -215, 220] : [-16, 22, -70, 75, -122, 128, -180, 186];
  const scored = bends.map((bend) => ({ bend, hits: collisions(bend) }));
  return scored.reduce((a, b) => (b.hits < a.hits ? b : a)).bend;
}
