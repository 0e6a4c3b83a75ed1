// Which classes are taken for which.

import { h, svg } from "./dom.js";
import { clipped, count, percent } from "./format.js";
import { card, longTable } from "./parts.js";

const MOST_WITH_NUMBERS = 12;
const CELL = 11;
const LETTER = 5.4;

const titled = (label) => h("span", { title: label }, label);
const total = (row) => row.reduce((sum, rows) => sum + rows, 0);
const kind = (actual, predicted) => (actual === predicted ? "right" : "wrong");
const describe = (labels, actual, predicted, rows) =>
  `${labels[actual]}, predicted as ${labels[predicted]}: ${count(rows)}`;

/** By the share of the true class. Mistakes are mostly rare, so theirs is stretched. */
const shade = (share, isRight) => (isRight ? share : Math.min(1, 1.3 * Math.sqrt(share)));

function withNumbers(labels, matrix) {
  const cell = (actual) => (rows, predicted, row) =>
    h(
      `td.${kind(actual, predicted)}`,
      {
        title: describe(labels, actual, predicted, rows),
        style: { "--shade": shade(rows / total(row) || 0, actual === predicted) },
      },
      rows ? count(rows) : h("span.note", "·"),
    );
  const name = (scope) => (label) => h("th", { scope, title: label }, clipped(label, 16));
  return h(
    "table.matrix",
    h("tr", h("td"), h("th.note", { colspan: labels.length }, "Predicted")),
    h("tr", h("th.note", { scope: "row" }, "Actual"), labels.map(name("col"))),
    matrix.map((row, actual) => h("tr", name("row")(labels[actual]), row.map(cell(actual)))),
  );
}

function asPicture(labels, matrix) {
  const names = labels.map((label) => clipped(label, 34));
  const [margin, side] = [LETTER * Math.max(...names.map((name) => name.length)) + 10, CELL * labels.length];
  const cells = matrix.flatMap((row, actual) =>
    row.map(
      (rows, predicted) =>
        rows > 0 &&
        svg(
          `rect.${kind(actual, predicted)}`,
          {
            x: CELL * predicted,
            y: CELL * actual,
            width: CELL - 1,
            height: CELL - 1,
            rx: 2,
            opacity: Math.max(0.15, shade(rows / total(row), actual === predicted)),
          },
          svg("title", describe(labels, actual, predicted, rows)),
        ),
    ),
  );
  // Stripes lead the eye from a cell to its two names.
  const guides = names.map((name, at) => [
    at % 2 === 0 &&
      svg("path.stripe", { d: `M${-margin} ${CELL * at - 0.5}h${margin + side}v${CELL}h${-margin - side}z` }),
    at % 2 === 0 &&
      svg("path.stripe", { d: `M${CELL * at - 0.5} ${-margin}v${margin + side}h${CELL}v${-margin - side}z` }),
    svg("text", { x: -5, y: CELL * at + 8.5, "text-anchor": "end" }, name),
    svg("text", { transform: `translate(${CELL * at + 8.5} -5) rotate(-90)` }, name),
  ]);
  const size = margin + side;
  return svg(
    "svg.matrix",
    {
      viewBox: `${-margin} ${-margin} ${size} ${size}`,
      width: Math.max(size, Math.min(1.6 * size, 900)),
      role: "img",
      "aria-label": "Confusion matrix",
    },
    guides,
    cells,
  );
}

/** The matrix, then the commonest mistakes and the weakest classes. */
export function confusionCards({ classes }, { confusion_matrix: matrix, per_class }) {
  const [labels, isSmall] = [classes.map(String), classes.length <= MOST_WITH_NUMBERS];
  const mistakes = (matrix ?? []).flatMap((row, actual) =>
    row.flatMap((rows, predicted) => (rows && actual !== predicted ? [{ actual, predicted, rows }] : [])),
  );
  const note =
    !isSmall &&
    "A row is the actual class and a column the predicted one. Blue is right, orange wrong, and stronger is more of the row.";
  return [
    matrix &&
      card(
        "Confusion matrix",
        note,
        h("div.scroll", { tabindex: 0 }, (isSmall ? withNumbers : asPicture)(labels, matrix)),
      ),
    mistakes.length > 0 &&
      card(
        "Commonest mistakes",
        null,
        longTable(
          [
            ["Actual", ({ actual }) => titled(labels[actual]), "clip"],
            ["Predicted", ({ predicted }) => titled(labels[predicted]), "clip"],
            ["Rows", ({ rows }) => count(rows), "number"],
          ],
          mistakes.sort((a, b) => b.rows - a.rows),
          10,
        ),
      ),
    card(
      "Classes, the weakest first",
      null,
      longTable(
        [
          ["Class", ({ label }) => titled(String(label)), "clip"],
          ["Precision", ({ precision }) => percent(precision), "number"],
          ["Recall", ({ recall }) => percent(recall), "number"],
          ["Rows", ({ support }) => count(support), "number"],
        ],
        per_class.toSorted((a, b) => a.f1 - b.f1),
        10,
      ),
    ),
  ];
}
