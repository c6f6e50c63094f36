// The records of `kiln observe`, and their words.

import { inventory, run } from "./api.js";
import { count, moment, number } from "./dom.js";

const usualPeriod = "15m";
export const periods = { "1m": "minute", "5m": "5 minutes", "": "15 minutes", "1h": "hour", "24h": "day", all: "all that is kept" };

// pathOfEnd is unique within a kind. The name that a tenant of Neutron gives to a port is not.
export const pathOfEnd = (end) => end.logicalPort ?? (end.namespace ? `${end.namespace}/${end.name}` : end.name);

// traceNameOf returns the name by which `kiln trace` knows an end.
export function traceNameOf(end) {
  if (!end.name) return end.address;
  const isPlain = ["Pod", "Port", "LoadBalancer"].includes(end.kind);
  return isPlain ? pathOfEnd(end) : `${end.kind.toLowerCase()}/${pathOfEnd(end)}`;
}

export const nameOf = (end) => (end.kind === "Port" ? end.name : traceNameOf(end));

// observe returns a report with its newest records first. The filters have the names of the command's flags.
export async function observe(filters, limit, signal) {
  const since = filters.since === "all" ? "" : filters.since || usualPeriod;
  const given = Object.entries({ ...filters, since, limit: String(limit) }).filter(([, value]) => value);
  const report = await run("observe", { flags: Object.fromEntries(given) }, signal);
  const records = report.records ?? [];
  await findLogicalPorts(records, signal);
  return { ...report, records: records.map(completed).reverse() };
}

// findLogicalPorts adds the row's name, which a trace needs, to each end that a record names as Neutron or Incus does.
async function findLogicalPorts(records, signal) {
  const ends = records.flatMap((record) => [record.from, record.to]).filter((end) => end.kind === "Port");
  if (ends.length === 0) return;
  const found = await inventory(signal).catch(() => ({ workloads: [] })); // the records still tell their own names
  const ports = found.workloads.filter((w) => w.kind === "Port");
  const named = Map.groupBy(ports, (port) => JSON.stringify([port.project, port.alias ?? port.name]));
  for (const end of ends) {
    const namesakes = named.get(JSON.stringify([end.namespace, end.name])) ?? [];
    const owners = namesakes.length === 1 ? namesakes : namesakes.filter((port) => port.addresses?.includes(end.address));
    if (owners.length === 1) end.logicalPort = owners[0].name;
  }
}

// completed adds a key that names the same record in the next report, and in a colleague's.
function completed(r) {
  const parts = [
    r.host,
    r.verdict,
    r.protocol,
    pathOfEnd(r.from),
    r.from.address,
    pathOfEnd(r.to),
    r.to.address,
    r.to.port,
    r.service?.address,
    r.service?.port,
    r.cause,
    r.rule?.object,
    r.rule?.words,
    r.rule?.row,
  ];
  return { ...r, key: digestOf(JSON.stringify(parts)), port: r.to.port, isDropped: r.verdict !== "allowed" };
}

// digestOf is two rounds of FNV-1a. It only shortens a link.
function digestOf(text) {
  const round = (hash) => {
    for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
    return hash >>> 0;
  };
  const first = round(0x811c9dc5);
  return first.toString(36) + round(first).toString(36);
}

const causes = new Map([
  ["port-security", "Port security"],
  ["no-route", "No route"],
  ["no-backend", "The Service has no backend"],
  ["no-port", "No enabled port has the MAC"],
  ["no-connection", "No open connection"],
]);

// reasonOf returns what decided, and a line of detail.
export function reasonOf(record) {
  if (causes.has(record.cause)) return [causes.get(record.cause), record.rule?.object];
  return [record.rule?.object ?? record.cause ?? "No rule applies", record.rule?.words];
}

function some(names) {
  const most = 5;
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
}

// caveatsOf says what a report lacks. Those that are `grave` may hide a drop.
export function caveatsOf(report) {
  if (!report) return [];
  const hosts = report.hosts ?? [];
  const named = (scope) => hosts.filter((host) => host.scope === scope).map((host) => host.name);
  const missed = report.missed ?? {};
  const evicted = missed.evictedDrops + missed.evictedAllowed;
  const started = Math.max(...hosts.map((host) => Date.parse(host.since)));
  const silences = [...Map.groupBy(report.silent ?? [], (silence) => silence.cause)];
  const grave = [
    ...silences.map(([cause, alike]) => `The records of ${some(alike.map((s) => s.host))} are lacking: ${cause}`),
    named("off").length > 0 && `Nothing is recorded on ${some(named("off"))}.`,
    report.said,
  ];
  const lesser = [
    hosts.length > 0 && `${count(hosts.length, "host")} answered.`,
    started > 0 && `Recording began at ${moment(started)} or before.`,
    hosts.length > 0 &&
      named("drops").length === hosts.length &&
      "Only drops are recorded. The setting observe: all adds allowed connections.",
    named("some").length > 0 && "Allowed connections are recorded only for some namespaces or Pods.",
    report.omitted > 0 && `${count(report.omitted, "older record is", "older records are")} left out. Narrow the view to see them.`,
    missed.drops + missed.allowed > 0 &&
      `${number(missed.drops)} drops and ${number(missed.allowed)} allowed ones came too fast to record.`,
    evicted > 0 && `${count(evicted, "record has", "records have")} made room for newer ones.`,
  ];
  return [...grave.filter(Boolean).map((text) => ({ text, isGrave: true })), { text: lesser.filter(Boolean).join(" "), isGrave: false }];
}
