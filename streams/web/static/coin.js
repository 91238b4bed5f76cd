// One real coin, at `?coin=NAME`.

import { remember } from "./courses.js";
import { fill } from "./dom.js";
import { Portrait } from "./portrait.js";
import { ask } from "./server.js";

const root = document.getElementById("coin");
const portrait = new Portrait(root, { isReal: true });
let name;

export const coin = {
  enter(address) {
    name = address.get("coin");
    document.title = `${name} · flipstream`;
    fill(root, { name });
    root.querySelector("#unknown").hidden = true;
    portrait.hide();
  },

  read: () => ask("page/coin", { coin: name }),

  draw(content, now) {
    root.querySelector("#unknown").hidden = content !== null;
    if (content) portrait.draw(content, remember(content.row.summary, now));
    else portrait.hide();
  },
};
