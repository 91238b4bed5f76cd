// The fleet: totals, the list of coins, and rejects.

import { remember } from "./courses.js";
import { count, drawBadges, drawTrack, element, fill, fromTemplate } from "./dom.js";
import { replaceIfChanged, write } from "./dom.js";
import { ask, token } from "./server.js";

const ROWS = 50;
const MAX_ROWS = 500;
const TYPING_MS = 150;
const REJECTS_MS = 2000;
const REJECTS_SHARE = 0.01;

const root = document.getElementById("fleet");
const [search, order, more] = root.querySelectorAll("[name=name], [name=sort], [name=more]");
const tiles = [...root.querySelectorAll("[data-show]")];
const body = root.querySelector("tbody");
let lines = new Map();
let show, limit, typing;
let rejectsDue = 0;
let rejectsTookMs = 0;
let rejected = 0;

const counted = (number, thing) => `${count(number)} ${thing}${number === 1 ? "" : "s"}`;
const choices = () => ({ name: search.value, show, sort: order.value });

export const fleet = {
  start(refresh) {
    function choose() {
      const given = Object.entries(choices()).filter(([, value]) => value);
      history.replaceState(null, "", `?${new URLSearchParams(given)}`);
      limit = ROWS;
      refresh();
    }
    search.addEventListener("input", () => {
      clearTimeout(typing);
      typing = setTimeout(() => root.hidden || choose(), TYPING_MS);
    });
    order.addEventListener("change", choose);
    for (const tile of tiles) {
      tile.addEventListener("click", () => {
        show = show === tile.dataset.show ? "" : tile.dataset.show;
        choose();
      });
    }
    more.addEventListener("click", () => {
      limit = Math.min(2 * limit, MAX_ROWS);
      refresh();
    });
  },

  enter(address) {
    document.title = "flipstream";
    search.value = address.get("name") ?? "";
    order.value = address.get("sort");
    order.value ||= "urgency";
    show = tiles.find((tile) => tile.dataset.show === address.get("show"))?.dataset.show ?? "";
    limit = ROWS;
  },

  read: () => ask("page/fleet", { ...choices(), limit }),

  draw(overview, now) {
    const { headline, coins, needy, counts, matching, rows, flips_per_second: rate } = overview;
    const totals = [
      coins && counted(coins, "coin"),
      coins && rate !== null && `${counted(rate < 10 ? +rate.toFixed(1) : Math.round(rate), "flip")} a second`,
      rejected && counted(rejected, "reject"),
    ];
    document.title = `${headline} · flipstream`;
    root.dataset.mood = needy ? "alarmed" : coins ? "calm" : "empty";
    fill(root, {
      headline,
      totals: totals.filter(Boolean).join(" · "),
      shown: matching ? `Showing ${count(rows.length)} of ${count(matching)}.` : "No coin matches.",
      ...firstSteps(),
    });
    root.querySelector("#empty").hidden = coins > 0;
    root.querySelector("#coins").hidden = coins === 0;
    more.hidden = rows.length === matching || limit === MAX_ROWS;
    for (const tile of tiles) {
      write(tile.querySelector("b"), count(counts[tile.dataset.show]));
      tile.classList.toggle("none", !counts[tile.dataset.show]);
      tile.ariaPressed = tile.dataset.show === show;
    }
    drawRows(rows);
    for (const row of rows) remember(row.summary, now);
    if (performance.now() > rejectsDue) refreshRejects();
  },
};

function firstSteps() {
  const url = new URL(".", location).href.slice(0, -1);
  const header = token.get() ? ` -H "Authorization: Bearer $FLIPSTREAM_TOKEN"` : "";
  return {
    curl: `curl ${url}/flips${header} -d '{"coin": "lab-7", "outcome": "H"}'`,
    simulate: `flipstream simulate --coins 20 --flips 5000 --rate 2000 --url ${url}`,
  };
}

/** A coin keeps its line from one answer to the next, and so keeps the keyboard's focus. */
function drawRows(rows) {
  const focused = document.activeElement;
  const scales = scalesOf(rows);
  lines = new Map(rows.map(({ summary: { coin } }) => [coin, lines.get(coin) ?? newLine(coin)]));
  rows.forEach((row, place) => {
    const { coin, flips, verdict, safe_low, safe_high } = row.summary;
    const line = lines.get(coin);
    fill(line, { safe: row.safe_interval, mean: row.mean, flips: count(flips), last: row.last_flip });
    line.dataset.verdict = verdict;
    line.querySelector(".badges").title = row.verdict;
    drawBadges(line, row);
    drawTrack(line.querySelector(".track"), scales.get(`${row.band}`), row.band, [safe_low, safe_high]);
    if (body.children[place] !== line) body.insertBefore(line, body.children[place] ?? null);
  });
  while (body.children.length > rows.length) body.lastElementChild.remove();
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
}

function newLine(coin) {
  const line = fromTemplate("row");
  fill(line, { name: coin });
  line.querySelector("a").href = `?${new URLSearchParams({ coin })}`;
  return line;
}

/** Coins with the same band share a scale, which widens in steps until it shows them all. */
function scalesOf(rows) {
  const scales = new Map();
  for (const [key, alike] of Map.groupBy(rows, (row) => `${row.band}`)) {
    const [low, high] = alike[0].band ?? [0, 1];
    const middle = (low + high) / 2;
    const furthest = Math.max(...alike.map((row) => Math.abs((row.summary.recent_mean ?? middle) - middle)));
    let reach = 2.5 * (high - low) || 1;
    while (reach < 1.1 * furthest) reach *= 2;
    scales.set(key, [Math.max(middle - reach, 0), Math.min(middle + reach, 1)]);
  }
  return scales;
}

/** Listing many rejects is costly, so after two slow answers it is asked for less often. */
async function refreshRejects() {
  const began = performance.now();
  rejectsDue = Infinity;
  const [{ value }] = await Promise.allSettled([ask("rejects")]); // The header reports outages.
  const tookMs = value ? performance.now() - began : 0;
  rejectsDue = began + Math.max(REJECTS_MS, Math.min(tookMs, rejectsTookMs) / REJECTS_SHARE);
  rejectsTookMs = tookMs;
  if (!value) return;
  const card = root.querySelector("#rejects");
  rejected = value.rejects.reduce((sum, group) => sum + group.count, 0);
  card.hidden = rejected === 0;
  replaceIfChanged(card.querySelector("ul"), value.rejects.map(rejectItem));
}

function rejectItem({ reason, count: total, samples }) {
  const latest = samples.toReversed().map(({ where, detail, key, value }) =>
    element(
      "div", "sample",
      element("code", "", key === null ? (value ?? "") : `${key}: ${value ?? ""}`),
      element("span", "", detail),
      element("span", "quiet", where),
    ),
  );
  return element("li", "", element("h3", "", `${reason} × ${count(total)}`), ...latest);
}
