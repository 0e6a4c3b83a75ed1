// Line charts, bars and histograms.

import { h, svg } from "./dom.js";
import { count, number, signed } from "./format.js";

const MARGIN = { left: 56, right: 16, top: 10, bottom: 42 };

/** Maps values to pixels, and picks round ticks. */
function scale({ log, domain, whole }, values, start, end) {
  const spread = (value) => (log ? Math.log10(value) : value);
  const extreme = (pick) => values.map(spread).reduce((a, b) => pick(a, b));
  let [low, high] = domain ?? [extreme(Math.min), extreme(Math.max)];
  const slack = domain ? 0 : Math.max((high - low) * 0.05, log || whole ? 0 : Math.abs(high) * 0.002) || 1;
  [low, high] = [low - slack, high + slack];
  if (log && Math.floor(high) <= Math.ceil(low)) [low, high] = [Math.floor(low), Math.ceil(high)];
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const round = [1, 2, 5, 10].map((multiple) => multiple * power).find((step) => (high - low) / step <= 5.5);
  const step = log || whole ? Math.max(round, 1) : round;
  const ticks = [];
  for (let at = Math.ceil(low / step); at * step <= high + step / 1e6; at++)
    ticks.push(log ? 10 ** (at * step) : at * step);
  const label = (tick) =>
    log || step >= 100 || step < 1e-6 ? number(tick) : tick.toFixed(Math.max(0, -Math.floor(Math.log10(step))));
  return { ticks, label, at: (value) => (start + ((spread(value) - low) / (high - low)) * (end - start)).toFixed(1) };
}

/** The size of a chart that has half the page, or all of a narrow one. */
export const halfPage = () => (innerWidth > 600 ? { width: 540, height: 260 } : {});

/**
 * Each series is `{points: [[x, y], …], kind, dots, name}`, and each axis `{name, log, domain, whole}`.
 * The chart's `mark(point)` moves its one marker.
 */
export function lineChart({ x, y, series, marked, width = 360, height = 270 }) {
  const [points, right, bottom] = [series.flatMap((line) => line.points), width - MARGIN.right, height - MARGIN.bottom];
  const across = scale(
    x,
    points.map((point) => point[0]),
    MARGIN.left,
    right,
  );
  const up = scale(
    y,
    points.map((point) => point[1]),
    bottom,
    MARGIN.top,
  );
  const centre = (point) => ({ cx: across.at(point[0]), cy: up.at(point[1]) });
  const draw = ({ points, kind = "first", dots }) =>
    svg(
      `g.${kind}`,
      svg("polyline", { points: points.map((point) => Object.values(centre(point))).join(" ") }),
      dots &&
        points.map((point) => svg("circle", { ...centre(point), r: 3 }, svg("title", point.map(number).join(", ")))),
    );
  const marker = marked && svg("circle.marker", { ...centre(marked), r: 6 });
  const picture = svg(
    "svg.chart",
    {
      viewBox: `0 0 ${width} ${height}`,
      style: { "--widest": `${1.2 * width}px` },
      role: "img",
      "aria-label": `${y.name} against ${x.name}`,
    },
    across.ticks.map((tick) => [
      svg("line", { x1: across.at(tick), x2: across.at(tick), y1: MARGIN.top, y2: bottom }),
      svg("text", { x: across.at(tick), y: bottom + 16, "text-anchor": "middle" }, across.label(tick)),
    ]),
    up.ticks.map((tick) => [
      svg("line", { x1: MARGIN.left, x2: right, y1: up.at(tick), y2: up.at(tick) }),
      svg("text", { x: MARGIN.left - 6, y: up.at(tick), dy: 4, "text-anchor": "end" }, up.label(tick)),
    ]),
    svg("text.axis", { x: (MARGIN.left + right) / 2, y: height - 5, "text-anchor": "middle" }, x.name),
    svg(
      "text.axis",
      { transform: `translate(11 ${(MARGIN.top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" },
      y.name,
    ),
    series.map(draw),
    marker,
  );
  const legend = series.filter((line) => line.name).map(({ name, kind = "first" }) => h(`span.${kind}`, name));
  const mark = (point) => Object.entries(centre(point)).forEach((attribute) => marker.setAttribute(...attribute));
  return Object.assign(h("figure", picture, legend.length > 0 && h("figcaption", legend)), { mark });
}

export const costCurve = (name, points) =>
  lineChart({
    x: { name, whole: name === "Iteration" },
    y: { name: "Cost" },
    series: [{ points, dots: points.length < 40 }],
    ...halfPage(),
  });

export const fitCurve = ({ history }) =>
  history.length > 2 &&
  costCurve(
    "Iteration",
    history.map((cost, at) => [at + 1, cost]),
  );

/** Each item is `{name, size, text}`. If any size is negative, the bars grow both ways from the middle. */
export function bars(items, full = Math.max(...items.map(({ size }) => Math.abs(size)))) {
  const isTwoSided = items.some(({ size }) => size < 0);
  return h(
    "div.bars",
    items.map(({ name, size, text = signed(size) }) => {
      const length = (Math.abs(size) / (full || 1)) * (isTwoSided ? 50 : 100);
      const style = { width: `${length}%`, "margin-left": `${isTwoSided ? 50 - (size < 0 ? length : 0) : 0}%` };
      return [
        h("span.label", { title: name }, name),
        h("span.track", h(size < 0 ? "i.against" : "i", { style })),
        h("span.value", text),
      ];
    }),
  );
}

export function histogram(counts, description) {
  const tallest = Math.max(...counts);
  const bar = (rows) =>
    h("i", { title: `${count(rows)} rows`, style: { height: rows ? `max(2px, ${(100 * rows) / tallest}%)` : "0" } });
  return h("div.histogram", { role: "img", "aria-label": description }, counts.map(bar));
}
