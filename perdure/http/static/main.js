// Finds out who is calling, and shows the view that the address names after its #.

import { connection, get } from "./api.js";
import { chat } from "./chat.js";
import { fill, h } from "./dom.js";
import { identity, signIn } from "./identity.js";
import { countWaiting, inbox, waiting } from "./inbox.js";
import { poll } from "./live.js";
import { runDetails } from "./run.js";
import { runList } from "./runs.js";
import { empty, loading, problem } from "./widgets.js";

const main = document.querySelector("main");
const [tabs, who, banner] = ["tabs", "who", "connection"].map((id) => document.getElementById(id));

let signedIn = new AbortController();
let view = new AbortController();

function start() {
  const { signal } = (signedIn = new AbortController());
  const loaded = new AbortController();
  fill(main, loading());

  async function load() {
    const caller = await get("caller");
    const agents = await get("agents");
    loaded.abort();
    fill(who, identity(caller));
    addEventListener("hashchange", () => show(caller, agents), { signal });
    show(caller, agents);
    if (decides(caller)) poll(signal, 20, countWaiting, () => {});
  }

  poll(AbortSignal.any([signal, loaded.signal]), 0, load, (error, retry) =>
    fill(main, problem(error, retry)),
  );
}

const decides = (caller) => caller.operator || caller.roles.length > 0;

function show(caller, agents) {
  view.abort();
  view = new AbortController();
  const [route, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [first, ...parts] = route.split("/").map(decoded);
  const name = first || (agents.length || !decides(caller) ? "chat" : "inbox");
  const views = { chat, inbox, runs: caller.operator && (parts[0] ? runDetails : runList) };

  const tab = (to, ...label) => h("a", { href: `#/${to}`, "aria-current": to === name && "page" }, label);
  fill(
    tabs,
    tab("chat", "Chat"),
    decides(caller) && tab("inbox", "Inbox", waiting),
    caller.operator && tab("runs", "Runs"),
  );
  document.title = `${tabs.querySelector("[aria-current]")?.firstChild.textContent ?? "Not found"} · Perdure`;

  const context = { caller, agents, parts, parameters: new URLSearchParams(search), signal: view.signal };
  const draw = Object.hasOwn(views, name) && views[name];
  fill(
    main,
    draw
      ? draw(context)
      : empty("There is no such page for you", "", h("a", { href: "#/" }, "Go to the start")),
  );
  main.scrollTop = 0;
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

// By the second click of a double click, the first may be done, and another approval may lie under the pointer.
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest(".buttons button, button.primary")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", ignoreSecondClick, { capture: true });
connection.addEventListener("ok", () => fill(banner));
connection.addEventListener("trouble", ({ detail }) => fill(banner, `${detail.message} Trying again…`));
connection.addEventListener("unauthorized", ({ detail }) => {
  if (signedIn.signal.aborted) return;
  signedIn.abort();
  view.abort();
  document.querySelector("dialog")?.close();
  for (const part of [tabs, who, banner]) fill(part);
  fill(main, signIn(detail, start)).querySelector("input").focus();
});

start();
