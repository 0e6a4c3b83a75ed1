// A form to score one row and see why it got its label, and a place to score or measure a file.

import * as api from "./api.js";
import { bars } from "./charts.js";
import { fill, h } from "./dom.js";
import { percent, plural, signed } from "./format.js";
import { attempt, card, field, fileButton, problem, save, select, snippet, warnings } from "./parts.js";
import { rule, tiles } from "./quality.js";

/** With more inputs than this, the row is one JSON object. */
const MOST_FIELDS = 60;
const QUERY = "explain=10&top_k=5";

function parse(text, what) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${what} is not valid JSON: ${error.message}`, { cause: error });
  }
}

function editor({ name, type, levels }) {
  const isJson = type === "vector" || type === "sparse";
  const choices = type === "boolean" ? ["true", "false"] : levels;
  const control = choices
    ? select({}, [["", "(missing)"], ...choices])
    : isJson || type === "text"
      ? h("textarea", { rows: 4, spellcheck: "false", placeholder: isJson && "[0.5, 0, …]" })
      : h(
          "input",
          type === "number"
            ? { type: "number", step: "any", placeholder: "(missing)" }
            : { placeholder: type === "datetime" ? "2026-12-31" : "(missing)" },
        );
  const read = (text) => (!text ? null : isJson ? parse(text, `\`${name}\``) : type === "number" ? Number(text) : text);
  const write = (value) => {
    const text = value == null ? "" : typeof value === "object" ? JSON.stringify(value) : String(value);
    // A stored row may spell a level in another way.
    if (choices && ![...control.options].some((option) => option.value === text))
      control.append(h("option", { value: text }, text));
    control.value = text;
  };
  return { name, element: field(name, control), read: () => read(control.value), write };
}

function rowEditor(inputs) {
  if (inputs.length > MOST_FIELDS) {
    const area = h("textarea", { rows: 14, spellcheck: "false" });
    const write = (row) =>
      (area.value = JSON.stringify(Object.fromEntries(inputs.map(({ name }) => [name, row[name] ?? null]))));
    return { element: field("The row, as JSON", area), read: () => parse(area.value, "the row"), write };
  }
  const editors = inputs.map(editor);
  return {
    element: h(
      "div.fields",
      editors.map(({ element }) => element),
    ),
    read: () => Object.fromEntries(editors.map(({ name, read }) => [name, read()])),
    write: (row) => editors.forEach(({ name, write }) => write(Object.hasOwn(row, name) ? row[name] : null)),
  };
}

/** A row's pixels, stretched from black to white. */
function image(row, { inputs, spec }) {
  const [height, width, channels = 1] = spec.image_shape ?? [];
  const pixels = inputs
    .map(({ name }) => row[name])
    .find((value) => Array.isArray(value) && value.length === height * width * channels);
  if (!pixels) return null;
  const [canvas, drawn] = [
    h("canvas", { width, height, role: "img", "aria-label": "The row as an image" }),
    new ImageData(width, height),
  ];
  const [low, high] = [Math.min, Math.max].map((pick) => pixels.reduce((a, b) => pick(a, b)));
  const level = (at) => pixels[(at >> 2) * channels + (channels === 3 ? at % 4 : 0)];
  drawn.data.forEach((_, at) => (drawn.data[at] = at % 4 === 3 ? 255 : (255 * (level(at) - low)) / (high - low)));
  canvas.getContext("2d").putImageData(drawn, 0, 0);
  return canvas;
}

function answer(model, reply, picture) {
  const { spec, classes } = model;
  const [{ label, probabilities = {}, contributions, base, remainder, score }] = reply.predictions;
  const chances = Object.entries(probabilities)
    .sort((a, b) => b[1] - a[1])
    .map(([name, size]) => ({ name, size, text: percent(size) }));
  const reasons = contributions.map(({ feature, contribution }) => ({ name: feature, size: contribution }));
  const favoured = classes.length === 2 && spec.loss !== "softmax" ? spec.positive : label;
  return [
    card(
      "Answer",
      rule(model),
      h("div.row", h("p.big.answer", label == null ? "No label" : String(label)), picture),
      bars(chances, 1),
    ),
    warnings(reply.warnings),
    card(
      "Why",
      ["Bars to the right speak for ", favoured == null ? "its best guess" : h("strong", String(favoured)), "."],
      bars(reasons),
      h(
        "p.note",
        `With a base of ${signed(base)} and ${signed(remainder)} from the rest, the score is ${signed(score)}.`,
      ),
    ),
  ];
}

function fileCard({ route, spec }) {
  const [result, keep] = [h("div.stack", { "aria-live": "polite" }), h("input", { placeholder: "Such as an id" })];
  const score = async (file) => {
    const reply = await api.score(`${route}/predict${keep.value && api.path`?keep=${keep.value}`}`, file);
    save(reply.scores, "predictions.csv");
    fill(result, h("p.note", `The predictions for ${file.name} were saved.`), warnings(reply.warnings));
  };
  const measure = async (file) => {
    const reply = await api.post(`${route}/evaluate`, file);
    fill(
      result,
      h("p.note", `On ${plural(reply.metrics.rows, "row")} of ${file.name}`),
      warnings(reply.warnings),
      tiles(reply.metrics, true),
    );
  };
  return card(
    "A whole file",
    ["To be measured on, it needs the column ", h("strong", spec.target), ". The file is not stored."],
    h(
      "div.actions.low",
      field("Columns to keep", keep),
      fileButton("Score a file", result, score),
      fileButton("Measure on a file", result, measure),
    ),
    result,
  );
}

export async function trialTab(model) {
  const [row, result, status, command, truth] = [
    rowEditor(model.inputs),
    h("div.stack", { "aria-live": "polite" }),
    h("div"),
    snippet(),
    h("span.note"),
  ];
  const { dataset, target } = model.spec;
  const predict = async () => {
    const [route, body] = [`${model.route}/predict?${QUERY}`, { rows: [row.read()] }];
    command.show(api.curl(route, body));
    fill(result, answer(model, await api.post(route, body), image(body.rows[0], model)));
  };
  const loadExample = async (at) => {
    const [example] = (await api.get(api.path`datasets/${dataset}/rows?limit=1&after=${at}`)).items;
    row.write(example);
    fill(truth, `Training row ${at + 1}, labelled `, h("strong", String(example[target])));
  };
  row.write({});
  // The dataset may be gone.
  const hasExamples = await loadExample(0).then(
    () => true,
    () => false,
  );
  if (hasExamples) await predict().catch((error) => fill(status, problem(error)));
  else
    fill(
      result,
      card("Answer", "Fill in the row and press Predict. There is no example, since the training data is not here."),
    );
  const another = attempt(status, () => loadExample(Math.floor(Math.random() * model.rows)).then(predict));
  return [
    h(
      "div.split",
      h(
        "form.card.stack",
        { onsubmit: attempt(status, predict), oninput: () => fill(truth) },
        row.element,
        status,
        h(
          "div.actions",
          h("button.primary", "Predict"),
          hasExamples && h("button", { type: "button", onclick: another }, "Another example"),
          truth,
        ),
        h("details", h("summary", "The same with curl"), command),
      ),
      result,
    ),
    fileCard(model),
  ];
}
