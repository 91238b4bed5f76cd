// A coin's verdict, charts and figures, for a real coin and the practice one alike.

import { beliefChart, courseChart } from "./charts.js";
import { drawBadges, drawTrack, element, fill, fromTemplate, replaceIfChanged } from "./dom.js";

export class Portrait {
  constructor(parent, { isReal }) {
    this.root = parent.appendChild(fromTemplate("portrait"));
    this.find = (selector) => this.root.querySelector(selector);
    this.isReal = isReal;
    this.drawBelief = beliefChart(this.find(".belief"));
    this.drawCourse = courseChart(this.find(".course"), { byTime: isReal });
    this.zoom = this.find("[name=zoom]");
    this.zoom.checked = isReal;
    this.zoom.addEventListener("change", () => this.draw(...this.latest));
  }

  hide() {
    this.root.hidden = true;
  }

  draw(content, course) {
    const { row, prior, posterior, overall, stretch } = content;
    const { summary, band } = row;
    const credible = [summary.credible_low, summary.credible_high];
    const safe = [summary.safe_low, summary.safe_high];
    const scale = this.zoom.checked ? around([...(band ?? []), ...credible, ...safe]) : [0, 1];
    this.latest = [content, course];
    this.root.hidden = false;
    this.root.dataset.verdict = summary.verdict;
    fill(this.root, { verdict: row.verdict, last: this.isReal ? `Last flip: ${row.last_flip}` : "" });
    drawBadges(this.root, row);
    this.drawBelief(prior, posterior, band, scale);
    this.drawCourse(course, band);
    drawTrack(this.find(".track.credible"), scale, band, credible);
    drawTrack(this.find(".track.safe"), scale, band, safe);
    replaceIfChanged(this.find(".overall"), definitions(overall));
    replaceIfChanged(this.find(".stretch"), definitions(stretch));
  }
}

/** A scale with room around these biases. Its ends are round, so that it seldom moves. */
function around(biases) {
  const known = biases.filter((bias) => bias !== null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const step = 2 ** Math.round(Math.log2((high - low) / 4));
  return [Math.max((Math.floor(low / step) - 1) * step, 0), Math.min((Math.ceil(high / step) + 1) * step, 1)];
}

function definitions(figures) {
  return Object.entries(figures).map(([caption, value]) =>
    element("div", "", element("dt", "", caption), element("dd", "", value)),
  );
}
