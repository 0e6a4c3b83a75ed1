// How good a model is: its figures against the baseline, and its curves.

import { fitCurve, halfPage, lineChart } from "./charts.js";
import { confusionCards } from "./confusion.js";
import { fill, h } from "./dom.js";
import { METRICS, count, figure, number, percent, words } from "./format.js";
import { card, trainAgain, warnings } from "./parts.js";

const unit = (name) => ({ name, domain: [0, 1] });
const pairs = (xs, ys) => xs.map((x, at) => [x, ys[at]]);
const diagonal = {
  kind: "guide",
  points: [
    [0, 0],
    [1, 1],
  ],
};

/** A difference within two standard errors, or on the training rows, is no verdict. */
export function tiles(metrics, isHeldOut) {
  const tile = ([key, { name, show, lowerIsBetter }]) => {
    const [value, spread, baseline] = [metrics[key], metrics.spread[key], metrics.baseline[key]];
    const [gain, margin] = [lowerIsBetter ? baseline - value : value - baseline, 2 * (spread ?? 0)];
    const [kind, verdict] = !isHeldOut
      ? ["level", "Baseline"]
      : gain > margin
        ? ["better", "Beats baseline"]
        : gain < -margin
          ? ["worse", "Worse than baseline"]
          : ["worse", "Level with baseline"];
    return h(
      "div.card.tile",
      h("span.note", name),
      h("span.big", show(value), spread != null && h("small", { title: "Standard error" }, ` ± ${show(spread)}`)),
      baseline != null && h(`span.${kind}`, `${verdict} ${show(baseline)}`),
    );
  };
  return h(
    "div.tiles",
    Object.entries(METRICS)
      .filter(([key]) => metrics[key] != null)
      .slice(0, 5)
      .map(tile),
  );
}

/** Why a label may not be the most probable class. Nothing if it always is. */
export function rule({ decision, spec }) {
  const { threshold, min_confidence, abstention, met } = decision ?? {};
  const floor = ["precision", "recall"].find((name) => spec.decision?.[`min_${name}`] != null);
  const sentences = [
    threshold != null && [
      "It answers ",
      h("strong", String(spec.positive)),
      ` from a probability of ${percent(threshold)} up. `,
    ],
    floor &&
      `Its ${floor} floor of ${percent(spec.decision[`min_${floor}`])} ${met ? "was met" : "may not have been met"} in validation. `,
    threshold == null && spec.decision?.costs && "It picks the label with the least expected cost. ",
    threshold == null &&
      !spec.decision?.costs &&
      spec.class_weight &&
      "It picks the label by its class weight times its probability. ",
    min_confidence != null && `It gives no label below a confidence of ${percent(min_confidence)}. `,
    abstention &&
      `In validation it answered ${percent(abstention.coverage)} of rows, and ${percent(abstention.precision)} of those rightly.`,
  ].filter(Boolean);
  return sentences.length > 0 && sentences;
}

function thresholdCard({ spec, decision, probabilities }, metrics, onMove) {
  const { precision, recall, thresholds } = metrics.curves.precision_recall;
  // The curve is thinned, so the model's own point may not be on it.
  const own = {
    threshold: decision?.threshold ?? (probabilities && !spec.class_weight ? 0.5 : null),
    precision: metrics.precision,
    recall: metrics.recall,
  };
  const points = thresholds
    .map((threshold, at) => ({ threshold, precision: precision[at], recall: recall[at] }))
    .reverse();
  const isBelow = (point) => (own.threshold == null ? point.recall > own.recall : point.threshold < own.threshold);
  points.splice(points.filter(isBelow).length, 0, own);
  const [readout, hint] = [h("div.readout"), h("p.note")];
  const move = () => {
    const point = points[slider.valueAsNumber];
    const figures = [
      ["Threshold", figure(point.threshold)],
      ["Precision", percent(point.precision)],
      ["Recall", percent(point.recall)],
    ];
    fill(
      readout,
      figures.map(([name, value]) => h("div", h("span.note", name), h("output.big", value))),
    );
    const again = h(
      "a",
      { href: trainAgain({ ...spec, decision: { threshold: point.threshold, abstain: spec.decision?.abstain } }) },
      "Train a version with this threshold",
    );
    fill(
      hint,
      point === own
        ? "This is where the model stands."
        : probabilities
          ? again
          : "This model has no probabilities, so these are scores.",
    );
    slider.ariaValueText = figures.flat().join(" ");
    onMove([point.recall, point.precision]);
  };
  const slider = h("input", {
    type: "range",
    min: 0,
    max: points.length - 1,
    value: points.indexOf(own),
    "aria-label": "Threshold",
    oninput: move,
  });
  move();
  return card(
    "Threshold",
    ["A higher one calls fewer rows ", h("strong", String(spec.positive)), ", and is right about more of them."],
    readout,
    slider,
    hint,
  );
}

function searchCard({ search }) {
  const trials = search.filter(({ strength }) => strength > 0).sort((a, b) => a.strength - b.strength);
  if (trials.length < 2) return null;
  const point = ({ strength, value }) => [strength, value];
  const paths = Map.groupBy(
    trials,
    ({ loss, l1_ratio, extended }) =>
      words(loss) + (l1_ratio ? `, L1 ${l1_ratio}` : "") + (extended ? ", extra features" : ""),
  );
  const series = [...paths].map(([name, path], at) => ({
    name: paths.size > 1 && name,
    kind: ["first", "second", "third"][at % 3],
    dots: true,
    points: path.map(point),
  }));
  const chosen = trials.find((trial) => trial.chosen);
  const chart = lineChart({
    x: { name: "Penalty strength", log: true },
    y: { name: METRICS[trials[0].metric].name },
    series,
    marked: chosen && point(chosen),
    ...halfPage(),
  });
  const passedOver =
    !chosen?.extended &&
    trials.some(({ extended }) => extended) &&
    " The extra features did not gain enough to be kept.";
  return card(
    "Search",
    [`${trials.length} settings were validated.`, chosen && ` It chose ${number(chosen.strength)}.`, passedOver],
    chart,
  );
}

function fitCard({ fit, spec }) {
  const facts = [
    [
      "Penalty",
      spec.strength
        ? `${{ 0: "L2", 1: "L1" }[spec.l1_ratio] ?? `L1 ratio ${spec.l1_ratio}`}, at a strength of ${number(spec.strength)}`
        : "None",
    ],
    ["Method", words(fit.method)],
    ["Iterations", count(fit.iterations)],
    ["Cost", number(fit.cost)],
    ["Gap to its minimum", number(fit.gap)],
  ];
  const curve = fitCurve(fit);
  const verdict = fit.converged ? "It converged." : `It stopped before converging: ${words(fit.stop)}.`;
  return card(
    "Final fit",
    curve ? `${verdict} ${facts.map((fact) => fact.join(": ")).join(". ")}.` : verdict,
    curve ||
      h(
        "table",
        h(
          "tbody",
          facts.map(([name, value]) => h("tr", h("td.faint", name), h("td", value))),
        ),
      ),
  );
}

export function qualityTab(model) {
  const metrics = model.metrics.validation ?? model.metrics.training;
  const { roc, precision_recall: tradeOff, calibration } = metrics.curves;
  const [points, hasThresholds] = [pairs(tradeOff.recall, tradeOff.precision), tradeOff.thresholds.length > 1];
  const averaged = model.classes.length > 2 ? " Averaged by class." : "";
  const precisionChart = lineChart({
    x: unit("Recall"),
    y: unit("Precision"),
    series: [{ points }],
    marked: hasThresholds && points[0],
  });
  const [matrix, ...details] = confusionCards(model, metrics);
  const basis = model.metrics.validation
    ? `${model.spec.validation.method === "cv" ? "Cross-validated on" : "On a held-out"} ${count(metrics.rows)} rows. The baseline always answers with the commonest class.`
    : "This model was not validated. These figures are from its own training rows, so they flatter it.";
  const curves = h(
    "div.grid",
    card(
      "ROC",
      `Top left is best.${averaged}`,
      lineChart({
        x: unit("False positive rate"),
        y: unit("True positive rate"),
        series: [diagonal, { points: pairs(roc.false_positive_rate, roc.true_positive_rate) }],
      }),
    ),
    card(
      "Precision and recall",
      hasThresholds ? "The ring follows the threshold." : `Top right is best.${averaged}`,
      precisionChart,
    ),
    calibration.length > 0 &&
      card(
        "Calibration",
        "On the diagonal, 70% means 70%.",
        lineChart({
          x: unit("Predicted"),
          y: unit("Observed"),
          series: [diagonal, { dots: true, points: calibration.map((bin) => [bin.predicted, bin.observed]) }],
        }),
      ),
  );
  return [
    warnings(model.warnings),
    h(
      "div.stack.close",
      tiles(metrics, model.metrics.validation),
      h(model.metrics.validation ? "p.note" : "p.notice.warning", basis),
    ),
    rule(model) && h("p.notice", rule(model)),
    curves,
    hasThresholds
      ? h("div.split.even", thresholdCard(model, metrics, precisionChart.mark), matrix)
      : [matrix, h("div.split.even", details)],
    h("div.split.even", searchCard(model), fitCard(model)),
  ];
}
