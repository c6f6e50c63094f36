// Starts the page: the session, the header, and the view that the address names.

import { health, login, ping, sessionKey } from "./api.js";
import { empty, field, fill, h, input, note } from "./dom.js";
import { currentRoute, link } from "./route.js";
import { connectionsView } from "./connections.js";
import { mapView } from "./map.js";
import { overviewView } from "./overview.js";
import { planView } from "./plan.js";
import { traceView } from "./trace.js";

// A view builds itself in an element, works until a signal, and returns the function that takes its settings.
const views = new Map([
  ["overview", overviewView],
  ["map", mapView],
  ["connections", connectionsView],
  ["trace", traceView],
  ["plan", planView],
]);

const main = document.getElementById("view");
let shown = null;

function open(name, build) {
  shown?.life.abort();
  const hadView = shown !== null;
  const life = new AbortController();
  main.replaceChildren();
  main.dataset.view = name;
  shown = { name, life, update: build(main, life.signal) };
  if (hadView && !main.contains(document.activeElement)) main.focus({ preventScroll: true });
}

function showRoute() {
  const route = currentRoute();
  const name = route.view || "overview";
  for (const tab of document.querySelectorAll("nav[aria-label=Views] a")) {
    tab.ariaCurrent = tab.hash === link(name) ? "page" : null;
    if (tab.ariaCurrent) document.title = `${tab.textContent} · kiln`;
  }
  if (!localStorage.getItem(sessionKey)) return showLock();
  if (shown?.name !== `/${name}`) open(`/${name}`, views.get(name) ?? unknownView);
  shown.update?.(route.settings);
}

function unknownView(root) {
  root.append(empty("There is no such view", "The link may be of another version of kiln. Choose a view above."));
}

function showLock(why) {
  if (shown?.name !== "lock") open("lock", lockView);
  if (why) shown.update(why);
}

function lockView(root) {
  const state = h("div");
  const pasted = input("link", { required: true, placeholder: "http://127.0.0.1:9477/#token=…" });
  const submit = (event) => {
    event.preventDefault();
    enter(pasted.value.trim().split("token=").at(-1));
  };
  root.append(
    h(
      "section.card.lock",
      h("h1", "This browser has no session"),
      h(
        "p",
        "A shared link names a view, and gives no access. To see it with your own rights, get a link from ",
        h("code", "kiln ui"),
        ". If that is running already, press Enter in its terminal.",
      ),
      h("p", "Open that link in another tab, or paste it here. This tab then shows the view."),
      state,
      h("form.row", { submit }, field("Link from kiln ui", pasted), h("button.primary", "Open")),
    ),
  );
  return (why) => fill(state, note("bad", why));
}

async function enter(token) {
  try {
    await login(token);
  } catch (error) {
    // The same browser may open its link twice.
    const hasSession =
      localStorage.getItem(sessionKey) &&
      (await ping().then(
        () => true,
        () => false,
      ));
    if (!hasSession) return showLock(`Not let in: ${error.message}.`);
  }
  showRoute();
}

// The token leaves the address at once, so that it is in no link that is copied.
function followAddress() {
  const token = location.hash.match(/^#token=(.*)/)?.[1];
  if (token === undefined) return showRoute();
  history.replaceState(null, "", link("overview"));
  enter(token);
}

function watchServer() {
  const banner = document.getElementById("disconnected");
  health.addEventListener("disconnected", () => (banner.hidden = false));
  health.addEventListener("connected", () => (banner.hidden = true));
  health.addEventListener("locked", () => showLock("The session has ended, as kiln ui has been started again."));
  addEventListener("storage", (event) => event.key === sessionKey && showRoute());
  const beat = async () => {
    // A failure is told through health.
    if (!document.hidden && shown && shown.name !== "lock") await ping().catch(() => {});
    setTimeout(beat, 2000);
  };
  beat();
}

function offerThemes() {
  const choice = document.getElementById("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => {
    document.documentElement.dataset.theme = choice.value || (system.matches ? "dark" : "light");
    dispatchEvent(new Event("themechange"));
  };
  choice.value = localStorage.getItem("kiln-theme") ?? "";
  choice.addEventListener("change", () => {
    localStorage.setItem("kiln-theme", choice.value);
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}

function offerLink() {
  const button = document.getElementById("share");
  button.addEventListener("click", async () => {
    button.textContent = await navigator.clipboard.writeText(location.href).then(
      () => "Copied",
      () => "Copy the address bar",
    );
    setTimeout(() => (button.textContent = "Copy link"), 2000);
  });
}

offerThemes();
offerLink();
watchServer();
addEventListener("hashchange", followAddress);
followAddress();
