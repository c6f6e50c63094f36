// The Connections: `kiln observe` as a table with filters. A record opens to its trace and the text of its rule.

import { follow, renewable } from "./api.js";
import { badge, card, count, empty, field, fill, h, input, moment, note, number, select, table } from "./dom.js";
import { caveatsOf, nameOf, observe, periods, reasonOf, traceNameOf } from "./records.js";
import { currentRoute, go, link, showIn, valuesOf } from "./route.js";
import { showRule, showTrace } from "./trace.js";
import { idOf } from "./tree.js";

const mostRows = 200;
const filterNames = ["pod", "from", "to", "namespace", "address", "port", "verdict", "rule", "since"];
const filtersOf = (settings) => Object.fromEntries(filterNames.map((name) => [name, settings[name] ?? ""]));

export function connectionsView(root, signal) {
  const state = h("div");
  const body = h("div.records", { tabindex: -1 });
  const summary = h("span");
  const detail = h("aside.card.detail", { hidden: true, tabindex: -1, "aria-label": "The record" });
  const pause = h("button", { type: "button", click: () => setPaused(!isPaused) }, "Pause");
  const apply = (event) => {
    event.preventDefault();
    go("connections", valuesOf(form));
  };
  const form = h(
    "form.row.filters",
    { submit: apply, change: (event) => event.target.options && apply(event) },
    field("Verdict", select("verdict", { "": "All", dropped: "Dropped", allowed: "Allowed" })),
    field("From", input("from", { placeholder: "namespace/pod" })),
    field("To", input("to", { placeholder: "namespace/pod" })),
    field("Either end", input("pod", { placeholder: "namespace/pod" })),
    field("Namespace", input("namespace")),
    field("Address", input("address", { placeholder: "or network" })),
    field("Port", input("port", { type: "number", min: 1, max: 65535 })),
    field("Rule", input("rule")),
    field("Of the last", select("since", periods)),
    h("button.primary", "Filter"),
  );
  root.append(h("h1.unseen", "Connections"), h("section.card", form), h("div.split", card(summary, [state, body], pause), detail));

  let settings = null;
  let report = null;
  let isPaused = false;
  let opened = "";
  const renewWatch = renewable(signal);
  const renewDetail = renewable(signal);
  // This reads the address, as a browser may deliver a key before the hashchange that brings the new settings.
  const close = () => {
    const { view, settings: latest } = currentRoute();
    if (view === "connections" && latest.open) go(view, { ...latest, open: "" });
  };
  root.addEventListener("keydown", (event) => event.key === "Escape" && close(), { signal });

  const drawDetail = () => {
    const wanted = settings.open ?? "";
    if (wanted === opened || (wanted && !report)) return;
    const before = opened;
    opened = wanted;
    detail.hidden = !wanted;
    const own = renewDetail();
    if (!wanted) return [...body.querySelectorAll("a")].find((a) => a.dataset.key === before)?.focus();
    showDetail(
      detail,
      report.records.find((record) => record.key === wanted),
      close,
      own,
    );
    detail.focus();
  };
  const draw = () => {
    fill(summary, report ? count(report.records.length, "record") : "Records");
    fill(body, report && recordsOf(report, settings));
    drawDetail();
  };
  const setPaused = (paused) => {
    isPaused = paused;
    pause.textContent = paused ? "Resume" : "Pause";
    const own = renewWatch();
    if (paused) return;
    follow(
      { state, waiting: !report && "Asking the hosts…", failure: "The records cannot be read", every: 3000, signal: own },
      async () => {
        report = await observe(filtersOf(settings), mostRows, own);
        draw();
      },
    );
  };

  return (next) => {
    const asksAnew = !settings || link("", filtersOf(next)) !== link("", filtersOf(settings));
    settings = next;
    showIn(form, settings);
    if (asksAnew) {
      report = null;
      setPaused(false);
    }
    draw();
  };
}

function recordsOf(report, settings) {
  const caveats = caveatsOf(report);
  const isFiltered = Object.values(filtersOf(settings)).some(Boolean);
  const nothing = isFiltered
    ? empty("No record matches", "Widen the time, or ", h("a", { href: link("connections") }, "clear the filters"), ".")
    : empty("Nothing was recorded in the last 15 minutes", "New records appear here within seconds.");
  // In order of the first packet, rows hold still while their connections go on.
  const records = report.records.toSorted((a, b) => Date.parse(b.first) - Date.parse(a.first) || a.key.localeCompare(b.key));
  const headings = ["Last seen", "From", "To", "Port", "Verdict", "Rule", "Count"];
  return [
    caveats.filter((c) => c.isGrave).map((c) => note("warn", c.text)),
    records.length === 0
      ? nothing
      : table(
          headings,
          records.map((record) => rowOf(record, settings)),
        ),
    caveats.filter((c) => !c.isGrave).map((c) => h("p.foot", c.text)),
  ];
}

const portOf = (record) => (record.port ? `${record.protocol}/${record.port}` : record.protocol);
const verdictOf = (record) => badge(record.isDropped ? "bad" : "good", record.verdict);
const isTranslated = (record) => record.service && record.service.address !== record.to.address;

function rowOf(record, settings) {
  const [reason, words] = reasonOf(record);
  const label = `${nameOf(record.from)} to ${nameOf(record.to)}, ${portOf(record)}, ${record.verdict}`;
  const opener = h(
    "a",
    { href: link("connections", { ...settings, open: record.key }), "data-key": record.key, "aria-label": label },
    moment(record.last),
  );
  // A click that ends a selection is for copying.
  const click = (event) => !event.target.closest("a") && getSelection().isCollapsed && opener.click();
  return h(
    record.key === settings.open ? "tr.open" : "tr",
    { click },
    h("td.time", opener),
    h("td", nameOf(record.from), record.from.name && h("small", record.from.address)),
    h(
      "td",
      nameOf(record.to),
      isTranslated(record) ? h("small", `via ${nameOf(record.service)}`) : record.to.name && h("small", record.to.address),
    ),
    h("td.number", portOf(record)),
    h("td", verdictOf(record)),
    h(record.rule || record.cause ? "td" : "td.dim", reason, words && h("small", words)),
    h("td.number", number(record.count)),
  );
}

function endOf(end) {
  const labels = Object.entries(end.labels ?? {}).map(([key, value]) => h("span.chip", `${key}=${value}`));
  const name = end.name ? h("a", { href: link("map", { at: idOf(end) }) }, nameOf(end)) : end.address;
  const project = end.kind === "Port" && end.namespace && h("small", `project ${end.namespace}`);
  return [name, end.name && h("small", end.address, end.host && ` on ${end.host}`), project, labels.length > 0 && h("span.chips", labels)];
}

// questionOf returns the trace of a record, or nothing for a protocol that cannot be traced. It dials what the client did.
function questionOf(record) {
  const isPing = record.protocol.startsWith("icmp");
  if (!isPing && !["tcp", "udp", "sctp"].includes(record.protocol)) return null;
  const dialled = record.service ?? record.to;
  return {
    from: traceNameOf(record.from),
    to: dialled.address,
    protocol: isPing ? "icmp" : record.protocol,
    port: dialled.port,
    via: record.from.name ? "" : record.host,
  };
}

function showDetail(element, record, close, signal) {
  const head = (title) => h("div.head", h("h2", title), h("button", { type: "button", click: close }, "Close"));
  if (!record) {
    return fill(
      element,
      head("The record"),
      empty("It is not among these records", "It may be older than the time that is chosen, or its host may have forgotten it."),
    );
  }
  const [reason] = reasonOf(record);
  const pair = (name, value) => value && [h("dt", name), h("dd", value)];
  const rule = h("div");
  const path = h("div");
  const question = questionOf(record);
  element.replaceChildren(
    head([verdictOf(record), " ", portOf(record)]),
    h(
      "dl.pairs",
      pair("From", endOf(record.from)),
      pair("To", endOf(record.to)),
      pair("Dialled", record.service && [nameOf(record.service), h("small", `${record.service.address}, port ${record.service.port}`)]),
      pair("Cause", record.cause && record.cause !== "rule" && reason),
      pair("Seen", [
        `${count(record.count, record.isDropped ? "packet" : "connection")} on ${record.host}`,
        h("small", `from ${moment(record.first)} to ${moment(record.last)}`),
      ]),
    ),
    h("h3", "The rule, with its text as it is now"),
    rule,
    h("h3", "The trace, as the network is now"),
    path,
  );
  showRule(rule, { object: record.rule?.object, rule: record.rule?.words }, signal);
  if (!question) return fill(path, h("p.foot", "Only tcp, udp, sctp and pings can be traced."));
  if (record.cause === "port-security")
    path.before(note("plain", "A trace sends from the port's own addresses, so port security lets it pass."));
  path.after(h("p.foot", h("a", { href: link("trace", question) }, "Open in Trace")));
  showTrace(path, question, signal);
}
