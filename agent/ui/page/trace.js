// The Trace: pick two ends, and see the path and the rule that decides.

import { follow, inventory, renewable, run, runForText } from "./api.js";
import { badge, card, count, empty, field, fill, h, input, note, select } from "./dom.js";
import { go, showIn, valuesOf } from "./route.js";
import { nameOf } from "./records.js";

export function traceView(root, signal) {
  const result = h("div");
  const renew = renewable(signal);
  const names = h("datalist", { id: "ends" });
  const end = (name, placeholder) => input(name, { required: true, list: "ends", placeholder });
  const port = input("port", { type: "number", min: 1, max: 65535, placeholder: "80" });
  const protocol = select("protocol", { tcp: "tcp", udp: "udp", sctp: "sctp", icmp: "ping" });
  const askForPort = () => {
    port.disabled = protocol.value === "icmp";
    port.required = !port.disabled;
  };
  const submit = (event) => {
    event.preventDefault();
    go("trace", valuesOf(form));
  };
  const form = h(
    "form.row.trace",
    { submit, change: askForPort },
    field("From", end("from", "namespace/pod, port or address")),
    field("To", end("to", "the same, or service/namespace/name")),
    field("Protocol", protocol),
    field("Port", port),
    h("label.check", input("ipv6", { type: "checkbox" }), "IPv6"),
    h("button.primary", "Trace"),
    names,
  );
  root.append(h("h1.unseen", "Trace"), h("section.card", form), result);
  suggestEnds(form, names, signal);

  return (settings) => {
    showIn(form, { protocol: "tcp", ...settings });
    askForPort();
    const own = renew();
    if (!settings.from || !settings.to) {
      return fill(result, empty("Pick two ends", "You will see where the first packet would go, and which rule decides. Nothing is sent."));
    }
    const rule = h("div");
    const path = h("div");
    result.replaceChildren(h("div.columns", card("Path", path), card("Deciding rule", rule)));
    showTrace(path, settings, own).then((by) => !own.aborted && showRule(rule, by, own));
  };
}

// suggestEnds offers a few names that match what is typed, as a list of 10,000 would stall the browser.
async function suggestEnds(form, list, signal) {
  const mostNames = 20;
  const found = await inventory(signal).catch(() => ({ workloads: [] })); // a name can still be typed
  const suggest = ({ target }) => {
    if (target.list !== list) return;
    const text = target.value.toLowerCase();
    const matches = found.workloads.filter((w) => `${nameOf(w)} ${w.alias ?? ""}`.toLowerCase().includes(text));
    fill(
      list,
      matches.slice(0, mostNames).map((w) => h("option", { value: nameOf(w) }, w.alias ?? w.addresses?.[0])),
    );
  };
  form.addEventListener("input", suggest);
  form.addEventListener("focusin", suggest);
}

// showTrace returns the rule that decided, if one did.
export async function showTrace(element, { from, to, protocol = "tcp", port, ipv6, via }, signal) {
  const state = h("div");
  const body = h("div");
  element.replaceChildren(state, body);
  const args = protocol === "icmp" || !port ? [from, to] : [from, to, protocol, String(port)];
  const flags = { ...(ipv6 && { ipv6: "true" }), ...(via && { via }) };
  let by;
  await follow({ state, waiting: "Tracing…", failure: "This cannot be traced", signal }, async () => {
    const result = await run("trace", { args, flags }, signal);
    const paths = result.paths ?? [];
    by = (paths.find((path) => !hasArrived(path)) ?? paths[0])?.by;
    fill(
      body,
      h("p.packet.mono", result.packet),
      paths.map((path, i) => [paths.length > 1 && h("h3", `Way ${i + 1} of ${paths.length + (result.omitted ?? 0)}`), pathOf(path)]),
      result.untraced?.map((what) => note("warn", `Not traced: ${what}`)),
      result.said && note("warn", result.said),
    );
  });
  return by;
}

const hasArrived = (path) => path.verdict === "delivered" || path.verdict === "answered";

function pathOf(path) {
  const hops = [];
  for (const step of path.steps ?? []) {
    const last = hops.at(-1)?.[0];
    if (last?.hop !== step.hop || last?.chassis !== step.chassis) hops.push([]);
    hops.at(-1).push(step);
  }
  const tone = hasArrived(path) ? "good" : "bad";
  const flows = (path.steps ?? []).filter((step) => step.flow).map((step) => step.flow);
  const hopItem = (steps) =>
    h(
      "li",
      h("strong", steps[0].hop),
      steps[0].chassis && h("span.dim", ` on ${steps[0].chassis}`),
      steps.filter((step) => step.event).map((step) => h("small", step.event)),
    );
  return [
    h("ol.path", hops.map(hopItem), h(`li.end.${tone}`, badge(tone, path.verdict), h("p", path.summary))),
    flows.length > 0 && h("details", h("summary", count(flows.length, "logical flow")), h("pre", { tabindex: 0 }, flows.join("\n"))),
  ];
}

// showRule shows an object's text. A row that no object made, such as Neutron's, has only its rule.
export function showRule(element, by, signal) {
  if (!by?.object) return element.replaceChildren(h("p.inset.dim", "No policy, route or other rule has a part in this."));
  const state = h("div");
  const text = h("div");
  element.replaceChildren(h("p.inset.rule", h("strong", by.object), by.rule && h("span", by.rule)), state, text);
  const [, kind, name] = by.object.match(/^([A-Z][A-Za-z]+) (\S+)$/) ?? [];
  if (!kind || ["ACL", "NAT", "QoS", "DNS"].includes(kind)) return;
  follow({ state, waiting: "Reading it…", failure: "Its text cannot be read", signal }, async () => {
    const yaml = await runForText("object", { args: [kind, name] }, signal);
    const written = yaml.replace(/^status:.*\n( .*\n)*/m, "").replace(/^  (uid|generation|creationTimestamp): .*\n/gm, "");
    fill(text, h("pre", { tabindex: 0, "aria-label": `The text of ${by.object}` }, written));
  });
}
