// Asks the server. The session is kept in localStorage, which other tabs share, and other ports do not.

import { clock, fill, loading, note } from "./dom.js";

export const sessionKey = "kiln-session";

// health tells of "locked", "disconnected" and "connected".
export const health = new EventTarget();

class Disconnected extends Error {}

async function post(path, body, signal) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${localStorage.getItem(sessionKey)}` };
  let response, answer;
  try {
    response = await fetch(`api/${path}`, { method: "POST", headers, body: JSON.stringify(body), signal });
    answer = await response.json();
  } catch (error) {
    if (error.name === "AbortError") throw error;
    health.dispatchEvent(new Event("disconnected"));
    throw new Disconnected("kiln ui does not answer");
  }
  health.dispatchEvent(new Event("connected"));
  if (response.status === 401 && path !== "session") health.dispatchEvent(new Event("locked"));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export async function login(token) {
  const answer = await post("session", { token });
  localStorage.setItem(sessionKey, answer.session);
}

export const ping = () => post("ping", {}, AbortSignal.timeout(15_000));

// runForText returns what one of kiln's commands prints.
export async function runForText(query, question, signal) {
  const answer = await post(`run/${query}`, question, signal);
  if (answer.error) throw new Error(answer.error);
  return answer.output;
}

// run returns a command's JSON, also if it fails because of what it has found. What it has said besides is in `said`.
export async function run(query, question, signal) {
  const answer = await post(`run/${query}`, question, signal);
  if (!answer.output) throw new Error(answer.error ?? `kiln ${query} has printed nothing`);
  try {
    return { ...JSON.parse(answer.output), said: answer.warning };
  } catch (error) {
    throw new Error(answer.error ?? `kiln ${query} has printed no JSON: ${error.message}`);
  }
}

const inventoryLifetime = 20_000;
let cached = null;

// inventory returns the Subnets and workloads. Several views need them, and a large cluster takes seconds to tell.
export async function inventory(signal) {
  if (cached && Date.now() - cached.time < inventoryLifetime) return cached.answer;
  const answer = await post("inventory", {}, signal);
  if (answer.error) throw new Error(answer.error);
  cached = { answer, time: Date.now() };
  return answer;
}

function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, milliseconds);
    signal.addEventListener("abort", end);
  });
}

// follow runs work once, or with `every` until the signal. The element `state` says that it waits, or why it has failed.
// It rests while nobody looks, and three times as long as the work took, so that a large cluster is not kept busy.
export async function follow({ state, waiting, failure, every, signal }, work) {
  let lastSuccess = null;
  fill(state, waiting && loading(waiting));
  while (!signal.aborted) {
    const start = Date.now();
    try {
      await work();
      lastSuccess = Date.now();
      if (!signal.aborted) fill(state);
    } catch (error) {
      const isToldByBanner = error instanceof Disconnected && lastSuccess;
      const age = lastSuccess && `\nWhat is shown is from ${clock(lastSuccess)}.`;
      if (!signal.aborted) fill(state, !isToldByBanner && note("bad", `${failure}: ${error.message}`, age));
    }
    if (!every) return;
    await pause(Math.max(every, 3 * (Date.now() - start)), signal);
    while (document.hidden && !signal.aborted) await pause(500, signal);
  }
}

// renewable returns a function that gives a new signal and ends the one before. All end with the parent.
export function renewable(parent) {
  let controller = null;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return AbortSignal.any([parent, controller.signal]);
  };
}
