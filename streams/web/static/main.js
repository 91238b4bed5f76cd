// Which view is shown, the loop that keeps it fresh, and what the header says about the server.

import { needsToken } from "./access.js";
import { coin } from "./coin.js";
import { count, write } from "./dom.js";
import { fleet } from "./fleet.js";
import { Refused, token } from "./server.js";
import { trial } from "./trial.js";

const PACE_MS = 500;

const views = { fleet, coin, trial };
const access = document.getElementById("access");
const status = document.getElementById("status");
const trouble = document.getElementById("trouble");
let view, timer, heardAt;
let turn = 0;

function route() {
  const address = new URLSearchParams(location.search);
  const name = address.has("try") ? "trial" : address.get("coin") ? "coin" : "fleet";
  view = views[name];
  for (const other of Object.keys(views)) {
    document.getElementById(other).hidden = other !== name || !access.hidden;
  }
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.view === name ? "page" : null;
  }
  view.enter(address);
  refresh();
}

/** Ask now, and then at a steady pace. An answer that a later question has overtaken is dropped. */
async function refresh() {
  const own = ++turn;
  clearTimeout(timer);
  const isWanted = !document.hidden && access.hidden;
  document.body.classList.toggle("asking", isWanted);
  if (!isWanted) return;
  const [outcome] = await Promise.allSettled([view.read()]);
  if (own !== turn) return;
  document.body.classList.remove("asking");
  timer = setTimeout(refresh, view.paceMs ?? PACE_MS);
  if (outcome.status === "rejected") return showFailure(outcome.reason);
  const { problem, lag, is_known, content, now } = outcome.value;
  heardAt = new Date();
  if (problem) showState("waiting", "Not ready", `This worker is not ready: ${problem}.`);
  else showState("live", "Live");
  status.dataset.lag = lag >= 1000 ? ` · ${count(lag)} behind` : "";
  if (is_known) view.draw(content, now);
}

function showFailure(error) {
  status.dataset.lag = "";
  if (!(error instanceof Refused)) {
    const since = heardAt ? ` These figures are from ${heardAt.toLocaleTimeString()}.` : "";
    showState("lost", "Offline", `The connection is lost.${since} Trying again.`);
  } else if (error.status === 401) {
    askForToken();
  } else {
    showState("lost", "Refused", `The server says: ${error.message}.`);
  }
}

function showState(state, label, message = "") {
  document.body.dataset.state = state;
  write(status, label);
  write(trouble, message);
  trouble.hidden = !message;
}

function askForToken() {
  access.querySelector(".error").hidden = !token.get();
  access.hidden = false;
  token.forget();
  showState("locked", "Locked");
  route();
  access.elements.token.focus();
}

function focusHeading() {
  document.querySelector("section:not([hidden]) h1")?.focus();
}

access.addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(access.elements.token.value.trim());
  access.reset();
  access.hidden = true;
  route();
  focusHeading();
});

// Links stay in this document, which remembers each coin's course.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  route();
  scrollTo(0, 0);
  focusHeading();
});
addEventListener("popstate", route);
document.addEventListener("visibilitychange", refresh);
for (const each of Object.values(views)) each.start?.(refresh);

if (needsToken && !token.get()) askForToken();
else route();
