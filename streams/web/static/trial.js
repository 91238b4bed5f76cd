// A practice coin. The browser flips it and keeps its flips; the server judges them.

import { extend, newCourse } from "./courses.js";
import { count, write } from "./dom.js";
import { Portrait } from "./portrait.js";
import { Refused, ask } from "./server.js";

const MAX_FLIPS = 100_000;
const RUNNING_MS = 100;
const RUNNING_GROWTH = 0.03;

const root = document.getElementById("trial");
const control = (name) => root.querySelector(`[name=${name}]`);
const error = root.querySelector(".error");
const portrait = new Portrait(root, { isReal: false });
let flips = "";
let course = newCourse();
let goodPrior = "uniform";
let prior = goodPrior;
let isRunning = false;

function showError(message) {
  write(error, message);
  error.hidden = !message;
}

function setRunning(is) {
  control("run").ariaPressed = isRunning = is;
  trial.paceMs = is ? RUNNING_MS : undefined;
}

function add(more) {
  flips = (flips + more).slice(0, MAX_FLIPS);
  if (flips.length < MAX_FLIPS) return;
  setRunning(false);
  showError(`A practice coin takes ${count(MAX_FLIPS)} flips at most.`);
}

function flip(length) {
  const bias = control("bias").valueAsNumber;
  add(Array.from({ length }, () => (Math.random() < bias ? "H" : "T")).join(""));
}

export const trial = {
  start(refresh) {
    function on(node, type, act) {
      node.addEventListener(type, () => {
        act();
        refresh();
      });
    }
    for (const side of "HT") on(control(side), "click", () => add(side));
    for (const button of root.querySelectorAll("[data-count]")) {
      on(button, "click", () => flip(Number(button.dataset.count)));
    }
    on(control("run"), "click", () => setRunning(!isRunning));
    on(control("clear"), "click", () => {
      [flips, course] = ["", newCourse()];
      setRunning(false);
      showError("");
    });
    on(control("prior"), "change", () => {
      prior = control("prior").value.trim() || "uniform";
      showError("");
    });
    control("bias").addEventListener("input", ({ target }) => {
      write(root.querySelector("output"), target.valueAsNumber.toFixed(2));
    });
  },

  enter() {
    document.title = "Try it · flipstream";
    setRunning(false);
  },

  async read() {
    if (isRunning) flip(Math.ceil(flips.length * RUNNING_GROWTH) || 1);
    const tried = prior;
    try {
      const reading = await ask("page/try", {}, { prior: tried, flips });
      goodPrior = tried;
      return reading;
    } catch (refusal) {
      if (!(refusal instanceof Refused) || refusal.status !== 400) throw refusal;
      showError(`${refusal.message}. Still using ${goodPrior}.`);
      if (prior === tried) prior = goodPrior;
      return ask("page/try", {}, { prior, flips });
    }
  },

  draw(content) {
    extend(course, content.row.summary.flips, content.row.summary);
    portrait.draw(content, course);
  },
};
