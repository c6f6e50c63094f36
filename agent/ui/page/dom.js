// Builds the page. A string only ever becomes a text node, so no name can be markup.

// printable shows the characters that would hide or reorder the text around them.
export function printable(text) {
  const hidden = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;
  return String(text).replace(hidden, (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));
}

// nodesOf leaves out what a failed condition gives, such as false or "".
function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter(Boolean)
    .map((c) => (c instanceof Node ? c : document.createTextNode(printable(c))));
}

// h makes an element such as "td.number". A function among the attributes is a listener.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodesOf(children));
  return element;
}

// fill replaces an element's children. It keeps those that are equal, and so a selection, and keeps the focus on a link.
export function fill(element, ...children) {
  const nodes = nodesOf(children);
  const old = element.childNodes;
  if (nodes.length === old.length && nodes.every((node, i) => node.isEqualNode(old[i]))) return;
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  element.replaceChildren(...nodes);
  if (!focused || document.activeElement === focused) return;
  const identity = (e) => e.dataset.key ?? e.getAttribute("href") ?? e.textContent;
  const successor = [...element.querySelectorAll(focused.tagName)].find((e) => identity(e) === identity(focused));
  (successor ?? element.closest("[tabindex]")).focus({ preventScroll: true });
}

export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const note = (tone, ...text) => h(`p.note.${tone}`, { role: tone === "bad" ? "alert" : "status" }, text);
export const loading = (text) => h("p.state.loading", { role: "status" }, text);
export const empty = (title, ...text) => h("div.state", h("strong", title), h("span", text));
export const field = (label, control) => h("label.field", h("span", label), control);

export function card(title, body, ...beside) {
  return h("section.card", h("div.head", h("h2", title), beside), body);
}

export function select(name, choices) {
  return h(
    "select",
    { name },
    Object.entries(choices).map(([value, text]) => h("option", { value }, text)),
  );
}

export function input(name, attributes = {}) {
  return h("input", { name, autocomplete: "off", spellcheck: "false", autocapitalize: "off", ...attributes });
}

// table takes rows of cells. Each cell is told its heading, which a narrow window shows beside it.
export function table(headings, rows) {
  for (const row of rows) [...row.cells].forEach((cell, i) => (cell.dataset.label = headings[i]));
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        headings.map((text) => h("th", { scope: "col" }, text)),
      ),
    ),
    h("tbody", rows),
  );
}

export const number = (n) => (n >= 1e12 ? n.toExponential(1).replace("+", "") : n.toLocaleString("en"));
export const count = (n, one, many = one + "s") => `${number(n)} ${n === 1 ? one : many}`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

// moment has the day too, unless that is today.
export function moment(time) {
  const isToday = new Date(time).toDateString() === new Date().toDateString();
  return isToday ? clock(time) : new Date(time).toLocaleString("sv");
}

export const byName = new Intl.Collator("en", { numeric: true }).compare;
