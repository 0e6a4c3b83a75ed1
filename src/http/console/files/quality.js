// How good a model is: its figures against the baseline, and its curves.

import { fitCurve, halfPage, lineChart } from "./charts.js";
import { confusionCards } from "./confusion.js";
import { fill, h } from "./dom.js";
import { METRICS, count, figure, number, percent, words } from "./format.js";
import { card, warnings } from "./parts.js";

const unit = (name) => ({ name, domain: [0, 1] });
const pairs = (xs, ys) => xs.map((x, at) => [x, ys[at]]);
const diagonal = { kind: "guide", points: [[0, 0], [1, 1]] };

function tiles(metrics) {
  const tile = ([key, { name, show, lowerIsBetter }]) => {
    const [value, spread, baseline] = [metrics[key], metrics.spread[key], metrics.baseline[key]];
    const verdict = (lowerIsBetter ? value < baseline : value > baseline) ? "better" : "worse";
    return h("div.card.tile", h("span.note", name),
      h("span.big", show(value), spread != null && h("small", { title: "Standard error" }, ` ± ${show(spread)}`)),
      baseline != null && h(`span.${verdict}`, `${verdict === "better" ? "Beats" : "No better than"} baseline ${show(baseline)}`));
  };
  return h("div.tiles", Object.entries(METRICS).filter(([key]) => metrics[key] != null).slice(0, 5).map(tile));
}

function decisionNote({ decision, spec }) {
  const { threshold, min_confidence, abstention } = decision ?? {};
  const sentences = [
    threshold != null && h("p", "It answers ", h("strong", String(spec.positive)), ` from ${figure(threshold)} up.`),
    min_confidence != null && h("p", `It gives no label below a confidence of ${percent(min_confidence)}.`,
      abstention && ` It answers ${percent(abstention.coverage)} of rows, and ${percent(abstention.precision)} of those rightly.`),
  ].filter(Boolean);
  return sentences.length > 0 && h("div.notice", sentences);
}

function thresholdCard({ spec, decision, probabilities }, { precision, recall, thresholds }, onMove) {
  const [last, readout] = [thresholds.length - 1, h("div.readout")];
  const own = decision?.threshold ?? (probabilities ? 0.5 : 0);
  const nearest = thresholds.reduce((best, value, at) => (Math.abs(value - own) < Math.abs(thresholds[best] - own) ? at : best), 0);
  const hint = h("p.note");
  const move = () => {
    // The curve runs from the highest threshold down.
    const at = last - slider.valueAsNumber;
    const figures = [["Threshold", figure(thresholds[at])], ["Precision", percent(precision[at])], ["Recall", percent(recall[at])]];
    fill(readout, figures.map(([name, value]) => h("div", h("span.note", name), h("output.big", value))));
    fill(hint, probabilities && ["To use it, train with ", h("code", `"positive": ${JSON.stringify(spec.positive)}, "decision": {"threshold": ${thresholds[at].toPrecision(4)}}`)]);
    slider.ariaValueText = figures.flat().join(" ");
    onMove([recall[at], precision[at]]);
  };
  const slider = h("input", { type: "range", min: 0, max: last, value: last - nearest, "aria-label": "Threshold", oninput: move });
  move();
  return card("Threshold", ["A higher one calls fewer rows ", h("strong", String(spec.positive)), ", and is right about more of them."], readout, slider, hint);
}

function searchCard({ search }) {
  const trials = search.filter(({ strength }) => strength > 0).sort((a, b) => a.strength - b.strength);
  if (trials.length < 2) return null;
  const point = ({ strength, value }) => [strength, value];
  const paths = Map.groupBy(trials, ({ loss, l1_ratio, extended }) => words(loss) + (l1_ratio ? `, L1 ${l1_ratio}` : "") + (extended ? ", extra features" : ""));
  const series = [...paths].map(([name, path], at) => ({ name: paths.size > 1 && name, kind: ["first", "second", "third"][at % 3], dots: true, points: path.map(point) }));
  const chosen = trials.find((trial) => trial.chosen);
  const chart = lineChart({ x: { name: "Penalty strength", log: true }, y: { name: METRICS[trials[0].metric].name }, series, marked: chosen && point(chosen), ...halfPage() });
  return card("Search", `${trials.length} settings were validated.${chosen ? ` It chose ${number(chosen.strength)}.` : ""}`, chart);
}

function fitCard({ fit, spec }) {
  const facts = [
    ["Penalty", spec.strength ? `${{ 0: "L2", 1: "L1" }[spec.l1_ratio] ?? `L1 ratio ${spec.l1_ratio}`}, at a strength of ${number(spec.strength)}` : "None"],
    ["Method", words(fit.method)],
    ["Iterations", count(fit.iterations)],
    ["Cost", number(fit.cost)],
    ["Gap to its minimum", number(fit.gap)],
  ];
  const curve = fitCurve(fit);
  const verdict = fit.converged ? "It converged." : `It stopped before converging: ${words(fit.stop)}.`;
  return card("Final fit", curve ? `${verdict} ${facts.map((fact) => fact.join(": ")).join(". ")}.` : verdict,
    curve || h("table", h("tbody", facts.map(([name, value]) => h("tr", h("td.faint", name), h("td.number", value))))));
}

export function qualityTab(model) {
  const metrics = model.metrics.validation ?? model.metrics.training;
  const { roc, precision_recall: tradeOff, calibration } = metrics.curves;
  const [points, hasThresholds] = [pairs(tradeOff.recall, tradeOff.precision), tradeOff.thresholds.length > 1];
  const averaged = model.classes.length > 2 ? " Averaged by class." : "";
  const precisionChart = lineChart({ x: unit("Recall"), y: unit("Precision"), series: [{ points }], marked: hasThresholds && points[0] });
  const [matrix, ...details] = confusionCards(model, metrics);
  const basis = model.metrics.validation
    ? `On ${count(metrics.rows)} rows that were held out. The baseline always answers with the commonest class.`
    : "This model was not validated. These figures are from its own training rows, so they flatter it.";
  const curves = h("div.grid",
    card("ROC", `Top left is best.${averaged}`,
      lineChart({ x: unit("False positive rate"), y: unit("True positive rate"), series: [diagonal, { points: pairs(roc.false_positive_rate, roc.true_positive_rate) }] })),
    card("Precision and recall", hasThresholds ? "The ring follows the threshold." : `Top right is best.${averaged}`, precisionChart),
    calibration.length > 0 && card("Calibration", "On the diagonal, 70% means 70%.",
      lineChart({ x: unit("Predicted"), y: unit("Observed"), series: [diagonal, { dots: true, points: calibration.map((bin) => [bin.predicted, bin.observed]) }] })));
  return [
    warnings(model.warnings),
    h("div.stack.close", tiles(metrics), h(model.metrics.validation ? "p.note" : "p.notice.warning", basis)),
    decisionNote(model),
    curves,
    hasThresholds ? h("div.split.even", thresholdCard(model, tradeOff, precisionChart.mark), matrix) : [matrix, h("div.split.even", details)],
    h("div.split.even", searchCard(model), fitCard(model)),
  ];
}
