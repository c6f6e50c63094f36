// The Overview: hosts, faults with their remedies, and how full the Subnets are.

import { follow, inventory, renewable, run } from "./api.js";
import { badge, byName, card, clock, count, empty, fill, h, note, number, table } from "./dom.js";
import { link } from "./route.js";

// A longer list shows its worst first, and the rest on request.
const mostRows = 12;

export function overviewView(root, signal) {
  const part = () => ({ state: h("div"), body: h("div"), tile: h("div.tile") });
  const [hosts, faults, subnets] = [part(), part(), part()];
  const workloads = h("div.tile");
  const renew = renewable(signal);
  const latest = {};
  let settings = {};

  const draw = () => {
    showHosts(hosts, latest.cluster, settings);
    showFaults(faults, latest.report);
    showSubnets(subnets, latest.inventory, settings);
    showWorkloads(workloads, latest.inventory);
  };

  // A diagnosis has every host probe others, so it is repeated only on request, and when a host's state changes.
  const diagnose = () => {
    const own = renew();
    follow({ state: faults.state, waiting: "Checking every host…", failure: "The check has failed", signal: own }, async () => {
      latest.report = { ...(await run("diagnose", {}, own)), time: Date.now() };
      draw();
    });
  };

  root.append(
    h("h1.unseen", "Overview"),
    h("div.tiles", hosts.tile, faults.tile, subnets.tile, workloads),
    card("Faults", [faults.state, faults.body], h("button", { type: "button", click: diagnose }, "Check again")),
    h("div.columns", card("Hosts", [hosts.state, hosts.body]), card("Subnets", [subnets.state, subnets.body])),
  );

  diagnose();
  follow({ state: hosts.state, waiting: "Asking the hosts…", failure: "The hosts cannot be listed", every: 10_000, signal }, async () => {
    let health = "unknown";
    try {
      latest.cluster = await run("status", {}, signal);
      health = healthOf(latest.cluster);
      draw();
    } finally {
      if (latest.health && latest.health !== health && !signal.aborted) diagnose();
      latest.health = health;
    }
  });
  follow({ state: subnets.state, waiting: "Counting…", failure: "The Subnets cannot be listed", every: 30_000, signal }, async () => {
    latest.inventory = await inventory(signal);
    draw();
  });
  return (next) => {
    settings = next;
    draw();
  };
}

const healthOf = (cluster) => JSON.stringify([cluster.faults, cluster.hosts?.map((host) => [host.name, host.state, host.faults])]);

function showTile(tile, title, value = "–", detail = "", tone = "plain") {
  fill(tile, h("span.title", title), h(`strong.${tone}`, value), h("span.detail", detail));
}

// shortened returns a table of the first items, and the link to all or back.
function shortened(name, settings, headings, items, rowOf) {
  const showsAll = Boolean(settings[name]);
  const toggle = link("overview", { ...settings, [name]: !showsAll && "all" });
  return [
    table(headings, items.slice(0, showsAll ? Infinity : mostRows).map(rowOf)),
    items.length > mostRows &&
      h("p.foot", h("a", { href: toggle, "data-key": name }, showsAll ? "Show fewer" : `Show all ${items.length}`)),
  ];
}

const isDown = (host) => host.state === "silent" || host.state === "not ready";

function showHosts(part, cluster, settings) {
  if (!cluster) return showTile(part.tile, "Hosts");
  const trouble = (host) => 2 * isDown(host) + (host.faults > 0);
  const hosts = (cluster.hosts ?? []).toSorted((a, b) => trouble(b) - trouble(a));
  const states = [...Map.groupBy(hosts, (host) => host.state)].map(([state, alike]) => `${alike.length} ${state}`);
  showTile(part.tile, "Hosts", number(hosts.length), states.join(", "), hosts.some(isDown) ? "bad" : "plain");
  fill(
    part.body,
    cluster.faults?.map((fault) => note("bad", fault)),
    hosts.length === 0 && empty("No hosts", "No chassis has registered yet."),
    hosts.length > 0 && shortened("hosts", settings, ["Host", "State", "Roles", "Version"], hosts, hostRow),
    cluster.unchecked?.map((what) => h("p.foot", `Not checked: ${what}`)),
  );
}

function hostRow(host) {
  const leads = (role) => host.active?.includes(role) || (role === "db" && host.raft === "leader");
  const roles = host.zone ? ["zone", ...host.roles.filter((role) => role === "manager")] : (host.roles ?? []);
  const tone = isDown(host) ? "bad" : host.state === "ready" ? "good" : "plain";
  return h(
    "tr",
    h("td", h("strong", host.name), host.detail && h("small", host.detail)),
    h("td", h("span.chips", badge(tone, host.state), host.faults > 0 && badge("bad", count(host.faults, "fault")))),
    h(
      "td",
      h(
        "span.chips",
        roles.map((role) => (leads(role) ? h("span.chip.leads", `${role} (leads)`) : h("span.chip", role))),
      ),
    ),
    h("td.dim", h("span.version", { title: host.version }, host.version ?? "–")),
  );
}

function showFaults(part, report) {
  if (!report) return showTile(part.tile, "Faults");
  const findings = report.findings ?? [];
  const faults = findings.filter((f) => !f.warning).length;
  const warnings = findings.length - faults;
  const detail = `${count(warnings, "warning")}, at ${clock(report.time)}`;
  showTile(part.tile, "Faults", number(faults), detail, faults > 0 ? "bad" : "plain");
  const allClear = report.unchecked ? "No fault was found, but not everything could be checked." : "Nothing is wrong.";
  fill(
    part.body,
    findings.length === 0 && h("p.clear", badge(report.unchecked ? "warn" : "good", allClear)),
    findings.length > 0 && h("ul.findings", findings.map(findingItem)),
    report.checked?.length > 0 && h("p.foot", `Checked: ${report.checked.join("; ")}.`),
    report.unchecked?.map((what) => h("p.foot", `Not checked: ${what}`)),
  );
}

function findingItem(finding) {
  const mostHosts = 8;
  const hosts = finding.hosts ?? [];
  const more = hosts.length > mostHosts ? ` and ${hosts.length - mostHosts} more` : "";
  return h(
    "li",
    finding.warning ? badge("warn", "warning") : badge("bad", "fault"),
    h(
      "div",
      h("p", h("strong", finding.where), ": ", finding.cause),
      h("p.remedy", h("span", "Remedy: "), withCode(finding.remedy)),
      hosts.length > 0 && h("small", `Found on ${hosts.slice(0, mostHosts).join(", ")}${more}`),
    ),
  );
}

// withCode sets what is between backquotes as a command.
const withCode = (text) => text.split("`").map((piece, i) => (i % 2 ? h("code", piece) : piece));

const shareOf = (block) => (block.used > 0 ? block.used / (block.used + block.available) : 0);
const fullnessOf = (subnet) => Math.max(0, ...subnet.blocks.map(shareOf));
const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.floor(share * 100)}%`);
const toneOf = (share) => (share >= 0.95 ? "bad" : share >= 0.8 ? "warn" : "plain");

function showSubnets(part, found, settings) {
  if (!found) return showTile(part.tile, "Subnets");
  const subnets = found.subnets.toSorted((a, b) => fullnessOf(b) - fullnessOf(a) || byName(a.name, b.name));
  const fullest = subnets.length > 0 ? fullnessOf(subnets[0]) : 0;
  showTile(part.tile, "Subnets", number(subnets.length), subnets.length > 0 && `the fullest is at ${percent(fullest)}`, toneOf(fullest));
  fill(
    part.body,
    subnets.length === 0 && empty("No Subnets", "There is no Subnet and no logical switch yet."),
    subnets.length > 0 && shortened("subnets", settings, ["Subnet", "Network", "In use"], subnets, subnetRow),
    subnets.some((s) => s.isCounted) && h("p.foot", "Where no object tells, the ports' addresses are counted, and reserved ones are not."),
    found.gaps?.map((gap) => h("p.foot", gap)),
  );
}

function subnetRow(subnet) {
  const usage = (block) =>
    h(
      "span.usage",
      h(`progress.${toneOf(shareOf(block))}`, { value: shareOf(block), "aria-label": `${percent(shareOf(block))} of ${block.network}` }),
      `${number(block.used)} of ${number(block.used + block.available)}`,
    );
  return h(
    "tr",
    h(
      "td",
      h("a", { href: link("map", { at: `subnet:${subnet.name}` }) }, subnet.alias ?? subnet.name),
      subnet.vpc && h("small", `in ${subnet.vpcAlias ?? subnet.vpc}`),
    ),
    h(
      "td",
      h(
        "span.lines",
        subnet.blocks.map((block) => h("span.mono", block.network)),
        subnet.blocks.length === 0 && "not known",
      ),
    ),
    h("td", h("span.lines", subnet.blocks.map(usage))),
  );
}

function showWorkloads(tile, found) {
  if (!found) return showTile(tile, "Workloads");
  const workloads = found.workloads.filter((w) => w.kind !== "Node");
  const namespaces = new Set(workloads.map((w) => w.namespace).filter(Boolean));
  showTile(tile, "Workloads", number(workloads.length), namespaces.size > 0 && `in ${count(namespaces.size, "namespace")}`);
}
