// What each column and each interaction does to a prediction.

import * as api from "./api.js";
import { bars, halfPage, lineChart } from "./charts.js";
import { fill, h, svg } from "./dom.js";
import { clipped, number, percent, plural, signed } from "./format.js";
import { card, field, later, select } from "./parts.js";

const SHOWN_EFFECTS = 16;
const SHOWN_BARS = 12;
const MOST_DRAWN_CELLS = 2000;
/** A curve is drawn without this share of the rows at each end, which may lie far out. */
const TAIL = 0.005;
const SECONDS_A_YEAR = 365.2425 * 86400;
const GRID = { left: 110, width: 420, height: 200, bottom: 42 };

const shown = ({ effect, probability }) => (probability === null ? signed(effect) : percent(probability));
const withRows = (name, { rows }) => (rows === null ? name : `${name} (${plural(rows, "row")})`);

function curve({ name, points, missing }, label) {
  const total = points.reduce((sum, { rows }) => sum + rows, 0);
  let passed = 0;
  const body = points.filter(({ rows }) => {
    const before = passed;
    passed += rows;
    return passed >= TAIL * total && before <= (1 - TAIL) * total;
  });
  const [isTime, hasChances] = ["time" in points[0], points[0].probability !== null];
  const point = ({ value, effect, probability }) => [
    isTime ? 1970 + value / SECONDS_A_YEAR : value,
    hasChances ? 100 * probability : effect,
  ];
  return [
    lineChart({
      x: { name: isTime ? `${name}, in years` : name },
      y: { name: hasChances ? `Chance of ${label}, %` : "Effect on the score" },
      series: [{ points: (body.length > 1 ? body : points).map(point) }],
      ...halfPage(),
    }),
    missing.rows > 0 && h("p.note", `${withRows("Missing", missing)}: ${shown(missing)}`),
  ];
}

/** The outcomes that move the most rows furthest. Each is `[name, outcome]`. */
function strongest(named) {
  const size = ([, { effect, rows }]) => Math.abs(effect) * Math.sqrt(rows ?? 1);
  const kept = new Set(named.toSorted((a, b) => size(b) - size(a)).slice(0, SHOWN_BARS));
  return bars(
    named
      .filter((entry) => kept.has(entry))
      .map(([name, outcome]) => ({ name: withRows(name, outcome), size: outcome.effect, text: shown(outcome) })),
  );
}

const levels = ({ levels, missing, other }) =>
  strongest([
    ...levels.map((outcome) => [outcome.level, outcome]),
    ...Object.entries({ "(missing)": missing, "(other)": other }).filter(([, { rows }]) => rows > 0),
  ]);

function valueName(value) {
  if (value === null || typeof value === "string") return value ?? "(missing)";
  return value.from === null ? `under ${number(value.below)}` : `from ${number(value.from)}`;
}

const cellName = (axes, { at }) => at.map((index, axis) => valueName(axes[axis].values[index])).join(" × ");

function heatMap({ name, axes, cells }) {
  const { left, width, height, bottom } = GRID;
  const [across, up] = axes.map(({ values }) => values.length);
  const largest = Math.max(...cells.filter(({ rows }) => rows !== 0).map(({ effect }) => Math.abs(effect)));
  const [x, y] = [(index) => left + (width * index) / across, (index) => height - (height * index) / up];
  const draw = (cell) =>
    svg(
      `rect.${cell.effect < 0 ? "wrong" : "right"}`,
      {
        x: x(cell.at[0]),
        y: y(cell.at[1] + 1),
        width: width / across,
        height: height / up,
        opacity: cell.rows === 0 ? 0 : Math.abs(cell.effect) / largest,
      },
      svg("title", `${withRows(cellName(axes, cell), cell)}: ${signed(cell.effect)}, ${shown(cell)}`),
    );
  const ticks = ({ values }, most, place) =>
    values.map(
      (value, index) =>
        index % Math.ceil(values.length / most) === 0 && svg("text", place(index + 0.5), clipped(valueName(value), 16)),
    );
  return svg(
    "svg.chart.matrix",
    { viewBox: `0 -8 ${left + width + 20} ${height + bottom + 8}`, role: "img", "aria-label": name },
    cells.map(draw),
    ticks(axes[0], 5, (index) => ({ x: x(index), y: height + 16, "text-anchor": "middle" })),
    ticks(axes[1], 10, (index) => ({ x: left - 6, y: y(index), dy: 4, "text-anchor": "end" })),
    svg("text.axis", { x: left + width / 2, y: height + bottom - 5, "text-anchor": "middle" }, axes[0].column),
    svg("text.axis", { transform: `translate(11 ${height / 2}) rotate(-90)`, "text-anchor": "middle" }, axes[1].column),
  );
}

const table = (item) =>
  item.axes.length === 2 && item.cells.length <= MOST_DRAWN_CELLS
    ? [heatMap(item), h("p.note", "Blue raises the score and orange lowers it, beyond what each column does alone.")]
    : strongest(item.cells.map((cell) => [cellName(item.axes, cell), cell]));

const SHAPES = {
  curve,
  levels,
  table,
  weights: () => h("p.note", "It has too many features to draw. The Weights tab lists the strongest."),
};

export function effectsTab({ classes, spec, route }) {
  const [place, typical] = [h("div"), h("span")];
  const load = async () => {
    const { probability, items } = await api.get(
      route + api.path`/effects?top=${SHOWN_EFFECTS}&class=${chooser.value}`,
    );
    const effectCard = (item) =>
      card(item.name, `${percent(item.importance)} of what moves the score.`, SHAPES[item.type](item, chooser.value));
    fill(typical, probability !== null && `A typical row has a chance of ${percent(probability)}.`);
    return h("div.split.even", items.map(effectCard));
  };
  const show = () => fill(place, later(load()));
  const chooser = select({ onchange: show }, classes.map(String), String(spec.positive));
  show();
  return [
    card(
      "Effects",
      `What each column or interaction does to a row that is otherwise typical. Up to ${SHOWN_EFFECTS} are shown, the most important first.`,
      field("Class", chooser, typical),
    ),
    place,
  ];
}
