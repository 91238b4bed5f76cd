// The two charts, drawn by uPlot in the colours of the style sheet.

const MARGIN = 14; // As in `.intervals`, whose bars share the belief chart's scale.
const FEW_MASSES = 6; // These get a dot and a label each.
const MIN_COURSE_SPAN = 20;
const FONT = "system-ui, sans-serif";

const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const plain = (chart, ticks) => ticks.map((tick) => `${+tick.toPrecision(10)}`);

function axis(more) {
  const grid = { stroke: colour("line"), width: 1 };
  return { stroke: colour("quiet"), font: `12px ${FONT}`, grid, ticks: grid, ...more };
}

function mount(host, options) {
  const size = () => ({ width: host.clientWidth || 300, height: host.clientHeight || 200 });
  const common = { legend: { show: false }, cursor: { show: false }, pxAlign: false, ...size() };
  const chart = new uPlot({ ...common, ...options }, options.series.map(() => []), host);
  new ResizeObserver(() => host.clientWidth && chart.setSize(size())).observe(host);
  return chart;
}

/** Shade the fair band, which lies along the scale `x` or `y`. */
function shade(chart, band, scale) {
  if (!band) return;
  const { ctx, bbox } = chart;
  const [from, to] = band.map((bias) => chart.valToPos(bias, scale, true));
  const box = scale === "x" ? [from, bbox.top, to - from, bbox.height] : [bbox.left, from, bbox.width, to - from];
  ctx.save();
  ctx.fillStyle = colour("band")();
  ctx.fillRect(...box);
  ctx.restore();
}

/** Point masses stand as stems: a uPlot path that does not join them. */
function stems(chart, series) {
  const stroke = new Path2D();
  chart.data[series].forEach((mass, place) => {
    if (!mass) return;
    const x = chart.valToPos(chart.data[0][place], "x", true);
    stroke.moveTo(x, chart.valToPos(0, "mass", true));
    stroke.lineTo(x, chart.valToPos(mass, "mass", true));
  });
  return { stroke };
}

function labelMasses(chart, [biases, masses]) {
  if (biases.length > FEW_MASSES) return;
  const { ctx } = chart;
  ctx.save();
  Object.assign(ctx, { font: `${12 * uPlot.pxRatio}px ${FONT}`, textBaseline: "bottom" });
  ctx.fillStyle = colour("ink")();
  biases.forEach((bias, place) => {
    const [x, y] = [chart.valToPos(bias, "x", true), chart.valToPos(masses[place], "mass", true)];
    const side = x > chart.bbox.left + chart.bbox.width / 4 ? -1 : 1;
    ctx.textAlign = side < 0 ? "right" : "left";
    ctx.fillText(`${(100 * masses[place]).toFixed(1)}%`, x + 8 * side * uPlot.pxRatio, y);
  });
  ctx.restore();
}

export function beliefChart(host) {
  let shown = { band: null, scale: [0, 1], masses: [[], []] };
  const fromZero = (chart, least, most) => [0, 1.1 * most || 1];
  const before = { stroke: colour("quiet"), dash: [6, 5], width: 1.5, points: { show: false } };
  const after = { stroke: colour("accent"), width: 2.5, points: { show: false } };
  const dots = { show: () => shown.masses[0].length <= FEW_MASSES, size: 7, fill: colour("accent") };
  const chart = mount(host, {
    padding: [10, MARGIN, 0, MARGIN],
    scales: {
      x: { time: false, range: () => shown.scale },
      y: { range: fromZero },
      // Beside a density, a mass is drawn against certainty, so that a small one looks small.
      mass: { range: (...given) => (shown.hasDensity ? [0, 1.1] : fromZero(...given)) },
    },
    axes: [axis({ size: 30, values: plain }), { show: false }],
    series: [
      {},
      before,
      { ...after, fill: colour("wash") },
      { ...before, scale: "mass", dash: [2, 3], width: 1, paths: stems, points: { ...dots, fill: colour("card") } },
      { ...after, scale: "mass", width: 2, paths: stems, points: dots },
    ],
    hooks: {
      drawClear: [(self) => shade(self, shown.band, "x")],
      draw: [(self) => labelMasses(self, shown.masses)],
    },
  });
  return (prior, posterior, band, scale) => {
    shown = { band, scale, masses: posterior.masses, hasDensity: prior.density[0].length > 0 };
    chart.setData(uPlot.join([prior.density, posterior.density, prior.masses, posterior.masses]));
  };
}

export function courseChart(host, { byTime }) {
  let shownBand = null;
  const edge = { stroke: colour("edge"), width: 1, points: { show: false } };
  const clock = (chart, ticks) => ticks.map((tick) => new Date(1000 * tick).toLocaleTimeString("en-GB"));

  function across(chart, first, last) {
    return byTime ? [Math.min(first, last - MIN_COURSE_SPAN), last] : [first, Math.max(last, MIN_COURSE_SPAN)];
  }

  function upward(chart, least, most) {
    const ends = [least ?? 0, most ?? 1, ...(shownBand ?? [])];
    const [low, high] = [Math.min(...ends), Math.max(...ends)];
    return [Math.max(low - (high - low) / 8, 0), Math.min(high + (high - low) / 8, 1)];
  }

  const chart = mount(host, {
    padding: [10, 2 * MARGIN, 0, 0],
    scales: { x: { time: byTime, range: across }, y: { range: upward } },
    axes: [
      axis(byTime ? { size: 30, space: 90, values: clock } : { size: 30, space: 60, label: "Flips", labelSize: 16, labelFont: `12px ${FONT}` }),
      axis({ size: 56, values: plain }),
    ],
    series: [{}, { stroke: colour("accent"), width: 2.5, points: { show: (self) => self.data[0].length < 3 } }, edge, edge],
    bands: [{ series: [3, 2], fill: colour("wash") }],
    hooks: { drawClear: [(self) => shade(self, shownBand, "y")] },
  });
  return (course, band) => {
    shownBand = band;
    chart.setData(course.map((column) => [...column]));
  };
}
