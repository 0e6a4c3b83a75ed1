// What a model has learnt: the columns that matter, each class's template, and the boundary.

import * as api from "./api.js";
import { bars } from "./charts.js";
import { fill, h } from "./dom.js";
import { count, percent, signed } from "./format.js";
import { card, field, later, select } from "./parts.js";

const SHOWN = 10;
const MOST_PICTURES = 40;

async function picture(route, alt) {
  const src = URL.createObjectURL(await api.blob(route));
  return h("img", { src, alt, onload: () => URL.revokeObjectURL(src) });
}

function importanceCard({ importance }) {
  const items = importance
    .slice(0, 2 * SHOWN)
    .map(({ column, importance }) => ({ name: column, size: importance, text: percent(importance) }));
  const cut =
    importance.length > items.length ? ` These are the top ${items.length} of ${count(importance.length)}.` : "";
  return importance.length > 1 && card("Importance", `Each column's share of what moves the score.${cut}`, bars(items));
}

function templateCard({ classes, spec, route }) {
  const place = h("div");
  const load = async () => {
    const [{ positive, negative }] = (await api.get(route + api.path`/templates?top=${SHOWN}&class=${chooser.value}`))
      .templates;
    const traits = [...positive, ...negative.toReversed()];
    if (!traits.length) return h("p.note", "Every weight of this class is zero.");
    return bars(
      traits.map(({ feature, strength, weight }) => ({
        name: feature,
        size: strength,
        text: signed(strength) + (weight === strength ? "" : ` (${signed(weight)})`),
      })),
    );
  };
  const show = () => fill(place, later(load()));
  const chooser = select({ onchange: show }, classes.map(String), String(spec.positive));
  show();
  return card(
    "Strongest weights",
    "For the class and against it, by how much each moves real rows. In brackets is the weight for one unit.",
    field("Class", chooser),
    place,
  );
}

function picturesCard({ classes, spec, route }) {
  const tile = (label) =>
    h(
      "figure",
      later(picture(route + api.path`/templates?format=png&class=${label}`, `The template of ${label}`)),
      h("figcaption", String(label)),
    );
  const note =
    spec.image_shape?.[2] === 3
      ? "Each class's weights, in the images' own colours."
      : "Each class's weights as a picture. Red speaks for it, and blue against.";
  return (
    spec.image_shape && card("Class templates", note, h("div.pictures", classes.slice(0, MOST_PICTURES).map(tile)))
  );
}

function boundaryCard({ inputs, route }) {
  const names = inputs.flatMap(({ name, type, width }) =>
    type === "vector"
      ? Array.from({ length: Math.min(width, 1000) }, (_, at) => `${name}[${at}]`)
      : ["number", "datetime"].includes(type)
        ? [name]
        : [],
  );
  if (names.length < 2) return null;
  const place = h("div.plate");
  const show = () => {
    const query = new URLSearchParams(axes.filter((axis) => axis.value).map((axis) => [axis.name, axis.value]));
    fill(place, later(picture(`${route}/boundary?${query}`, "The decision regions over two features")));
  };
  const axes = ["x", "y"].map((name) =>
    select({ name, onchange: show }, [["", "The strongest"], ...names.slice(0, 1000)]),
  );
  show();
  return card(
    "Decision boundary",
    `Over two features, with the others at typical values${names.length > 20 ? ", so among this many it may show just one class" : ""}. Any dots are training rows.`,
    h("div.fields", field("Across", axes[0]), field("Up", axes[1])),
    place,
  );
}

export const weightsTab = (model) => [
  picturesCard(model),
  h("div.split.even", importanceCard(model), templateCard(model)),
  boundaryCard(model),
];
