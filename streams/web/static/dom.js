// Everything reaches the document as text or as a node, never as markup.

export const count = (number) => number.toLocaleString("en");

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function fromTemplate(id) {
  return document.getElementById(id).content.firstElementChild.cloneNode(true);
}

/** Text that has not changed is left alone, so it stays selected and is not announced again. */
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function fill(root, slots) {
  for (const [slot, text] of Object.entries(slots)) {
    write(root.querySelector(`[data-slot=${slot}]`), text);
  }
}

export function replaceIfChanged(parent, children) {
  const isSame = (child, place) => child.isEqualNode(parent.children[place]);
  if (children.length !== parent.children.length || !children.every(isSame)) {
    parent.replaceChildren(...children);
  }
}

export function drawBadges(root, { summary, is_silent }) {
  const kinds = [summary.verdict, is_silent && "silent", summary.changes && "changed"];
  const badges = kinds.filter(Boolean).map((kind) => element("span", `badge ${kind}`, kind));
  replaceIfChanged(root.querySelector(".badges"), badges);
}

/** Draw an interval over a band, on a scale from `from` to `to`. Either may be missing. */
export function drawTrack(track, [from, to], band, interval) {
  const percent = (bias) => 100 * Math.min(Math.max((bias - from) / (to - from), 0), 1);
  [band, interval].forEach((ends, place) => {
    const bar = track.children[place];
    bar.hidden = !ends || ends[0] === null;
    if (bar.hidden) return;
    bar.style.left = `${percent(ends[0])}%`;
    bar.style.width = `${percent(ends[1]) - percent(ends[0])}%`;
  });
}
