// The Plan: paste a manifest, and see which connections it would open and close.

import { follow, renewable, run } from "./api.js";
import { badge, card, count, empty, field, fill, h, input, note, number } from "./dom.js";
import { go, showIn } from "./route.js";

// A longer manifest stays out of the link.
const longestShared = 16_000;
const mostGroups = 100;
const mostNames = 200;

const example = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: closed
  namespace: default
spec:
  podSelector: {}`;

export function planView(root, signal) {
  const result = h("div.stack");
  const renew = renewable(signal);
  const manifest = h("textarea", { name: "manifest", required: true, spellcheck: "false", placeholder: example });
  const deletes = input("delete", { type: "checkbox" });
  const submit = (event) => {
    event.preventDefault();
    const isShared = manifest.value.length <= longestShared;
    go("plan", { delete: deletes.checked && "on", manifest: isShared && manifest.value, long: !isShared && "on" });
  };
  const keydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit();
  const form = h(
    "form",
    { submit, keydown },
    field("Manifest, in YAML or JSON", manifest),
    h("div.row", h("label.check", deletes, "Plan to delete these objects"), h("button.primary", { title: "Ctrl+Enter" }, "Plan")),
  );
  root.append(h("h1.unseen", "Plan"), h("div.columns.plan", h("section.card", form), result));

  return (settings) => {
    showIn(form, { ...settings, manifest: settings.long ? manifest.value : settings.manifest });
    const own = renew();
    if (!manifest.value) {
      const why = settings.long ? "The manifest was too long for the link." : "You will see which connections would open and close.";
      return fill(result, empty("Paste a manifest", why, " Nothing is applied."));
    }
    const state = h("div");
    const body = h("div.stack");
    result.replaceChildren(state, body);
    follow({ state, waiting: "Computing the network with that change…", failure: "This cannot be planned", signal: own }, async () => {
      const plan = await run("plan", { input: manifest.value, flags: deletes.checked ? { delete: "true" } : {} }, own);
      fill(body, outcomeOf(plan));
    });
  };
}

function outcomeOf({ opens, closes, refused, assertions, notes, said }) {
  const isSame = !opens?.length && !closes?.length;
  const changed = (assertions ?? []).filter((a) => a.outcome !== "Holds" && a.outcome !== a.before);
  const others = (assertions ?? []).filter((a) => !changed.includes(a));
  return [
    refused?.length > 0 &&
      card("Would be refused", h("ul.groups.refused", refused.map(refusalItem)), badge("bad", count(refused.length, "object"))),
    changed.length > 0 && card("Assertions that would stop holding", h("ul.groups", changed.map(assertionItem))),
    isSame && h("section.card", empty("No connection would open or close")),
    !isSame && [groupsCard("close", closes ?? [], "bad"), groupsCard("open", opens ?? [], "good")],
    others.length > 0 && card("Assertions", h("ul.groups", others.map(assertionItem))),
    [...(notes ?? []), said].filter(Boolean).map((text) => note("plain", text)),
  ];
}

const refusalItem = (r) => h("li", h("div", h("strong", r.object), h("small", r.message)));

function assertionItem(a) {
  const tone = a.outcome === "Holds" ? "good" : a.outcome === "Broken" ? "bad" : "warn";
  const outcome = a.outcome.replace(/\B[A-Z]/g, " $&").toLowerCase();
  const history = a.before === a.outcome && h("small", "So it is before the change, too.");
  return h("li", h("div", h("strong", a.name), h("small", a.message), history), badge(tone, outcome));
}

function groupsCard(verb, groups, tone) {
  const rest = groups.length - mostGroups;
  return card(
    `Would ${verb}`,
    [
      groups.length === 0 && h("p.foot", "Nothing."),
      h(`ul.groups.${verb}s`, groups.slice(0, mostGroups).map(groupItem)),
      rest > 0 && h("p.foot", `And ${number(rest)} more, which kiln plan -o json lists.`),
    ],
    groups.length > 0 && badge(tone, count(groups.length, "group")),
  );
}

function portsOf(group) {
  const ports = group.ports ?? [];
  if (group.exceptPorts) return ports.length > 0 ? [`all but ${ports.join(", ")}`] : ["all ports"];
  return ports;
}

function membersOf(title, ends) {
  const names = [...(ends.namespaces ?? []).map((name) => `namespace ${name}`), ...(ends.names ?? []), ...(ends.networks ?? [])];
  const more = names.length > mostNames ? ` and ${number(names.length - mostNames)} more` : "";
  return h("small", `${title}: ${names.slice(0, mostNames).join(", ")}${more}`);
}

function groupItem(group) {
  const chips = [
    ...portsOf(group),
    group.sourcePorts && `from ports ${group.sourcePorts.join(", ")}`,
    group.families?.length === 1 && group.families[0],
    ...(group.via ?? []).map((name) => `via ${name}`),
  ];
  return h(
    "li",
    h(
      "div",
      h("strong", group.from.text, " → ", group.to.text),
      h(
        "span.chips",
        chips.filter(Boolean).map((text) => h("span.chip", text)),
      ),
      h("small", group.why),
      group.depends?.map((what) => h("small", `Depends on ${what}`)),
      h("details", h("summary", "All ends"), membersOf("From", group.from), membersOf("To", group.to)),
    ),
    group.seen > 0 && badge("warn", "seen lately"),
  );
}
