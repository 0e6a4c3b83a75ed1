// The form that writes a job's spec.

import * as api from "./api.js";
import { summary } from "./dataset.js";
import { fill, h } from "./dom.js";
import { datasetName, plural } from "./format.js";
import { attempt, badge, card, field, heading, longTable, problem, select, snippet, trainAgain } from "./parts.js";

const SCALAR_TYPES = ["number", "category", "boolean", "text", "datetime"];

/** `given` is the part of an earlier spec that has no control of its own above. */
function moreOptions(given) {
  const text = Object.keys(given).length ? JSON.stringify(given) : null;
  const share = (name) => h("input", { name, type: "number", min: 0, max: 1, step: "any", placeholder: "None" });
  return h(
    "details.card",
    { open: text != null },
    h("summary", "More options"),
    h(
      "div.fields",
      field(
        "Loss",
        select({ name: "loss" }, [
          ["", "Logistic"],
          ["hinge", "Hinge"],
          ["squared_hinge", "Squared hinge"],
          ["square", "Square"],
        ]),
      ),
      field(
        "Penalty",
        select({ name: "l1_ratio" }, [
          ["", "L2"],
          ["0.5", "Elastic net"],
          ["1", "L1, for few features"],
        ]),
      ),
      field("Strength", h("input", { name: "strength", type: "number", min: 0, step: "any", placeholder: "Searched" })),
      field(
        "Class weights",
        select({ name: "class_weight" }, [
          ["", "None"],
          ["balanced", "Balanced"],
        ]),
      ),
      field(
        "Validation",
        select({ name: "validation" }, [
          ["", "By size"],
          ["cv", "5 folds"],
          ["holdout", "Hold out a fifth"],
          ["none", "None"],
        ]),
      ),
      field("Positive class", h("input", { name: "positive", placeholder: "The last label" }), "Of two classes"),
      field("Precision floor", share("min_precision"), "Of the positive class, such as 0.8"),
      field("Abstain to reach", share("abstain"), "The share of answers that must be right"),
      field(
        "Image shape",
        h("input", { name: "image_shape", pattern: String.raw`\d+\D+\d+(\D+\d+)?`, placeholder: "None" }),
        "Such as 28 x 28",
      ),
    ),
    field(
      "Any other fields, as JSON",
      h(
        "textarea",
        { name: "more", rows: text ? 6 : 2, spellcheck: "false", placeholder: '{"weight": "amount"}' },
        text,
      ),
      "What is set above replaces the same field here",
    ),
  );
}

/** Only what differs from the defaults. */
function spec(form, dataset, excluded, types) {
  const values = new FormData(form);
  const given = (name, read = String) => (values.get(name) ? read(values.get(name)) : undefined);
  const ifAny = (fields) => (Object.values(fields).some((value) => value !== undefined) ? fields : undefined);
  let more;
  try {
    more = given("more", JSON.parse);
  } catch (error) {
    throw new Error(`the other fields are not valid JSON: ${error.message}`, { cause: error });
  }
  const fields = {
    dataset,
    target: given("target"),
    model: given("model"),
    exclude: ifAny([...excluded].filter((name) => name !== given("target"))),
    types: ifAny(Object.fromEntries(types)),
    loss: given("loss"),
    l1_ratio: given("l1_ratio", Number),
    strength: given("strength", Number),
    class_weight: given("class_weight"),
    validation: ifAny({ method: given("validation") }),
    positive: given("positive"),
    decision: ifAny({ min_precision: given("min_precision", Number), abstain: given("abstain", Number) }),
    image_shape: given("image_shape", (shape) => shape.match(/\d+/g)?.map(Number)),
  };
  return { ...more, ...Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) };
}

function columnTable(columns, excluded, types) {
  const use = ({ name }) =>
    h("input", {
      type: "checkbox",
      checked: !excluded.has(name),
      "aria-label": `Allow ${name}`,
      oninput: ({ target }) => (target.checked ? excluded.delete(name) : excluded.add(name)),
    });
  const retype = ({ name, type }) =>
    select(
      {
        "aria-label": `Type of ${name}`,
        oninput: ({ target }) => (target.value === type ? types.delete(name) : types.set(name, target.value)),
      },
      SCALAR_TYPES,
      types.get(name) ?? type,
    );
  return longTable(
    [
      ["Allow", use],
      ["Column", ({ name }) => name, "name"],
      ["Read as", (column) => (SCALAR_TYPES.includes(column.type) ? retype(column) : badge(column.type))],
      ["Values", (column) => column.top?.map(({ value }) => value).join(", ") ?? summary(column), "faint clip aside"],
    ],
    columns,
    25,
  );
}

export async function trainPage(id, { target, model, exclude, types: typed = {}, ...others }) {
  const dataset = await api.get(api.path`datasets/${id}`);
  const { name, rows, columns } = dataset;
  const [excluded, types, status, command] = [new Set(exclude), new Map(Object.entries(typed)), h("div"), snippet()];
  const targets = columns.filter(({ type }) => SCALAR_TYPES.includes(type)).map((column) => column.name);
  const stem = name?.match(/[a-z\d][\w-]{0,99}/i)?.[0].toLowerCase();
  const showCommand = () => {
    try {
      command.show(api.curl("jobs?wait=60", spec(form, id, excluded, types)));
      fill(status);
    } catch (error) {
      fill(status, problem(error));
    }
  };
  const train = async () => {
    const job = await api.post("jobs", spec(form, id, excluded, types));
    // Going back finds the form as it was.
    history.replaceState(null, "", trainAgain(job.spec));
    location.hash = `#/jobs/${job.id}`;
  };
  const form = h(
    "form.split",
    { oninput: showCommand, onsubmit: attempt(status, train) },
    h(
      "div.stack",
      h(
        "div.card.stack",
        h(
          "div.fields.wide",
          field("Column to predict", select({ name: "target", required: true }, [["", "Choose…"], ...targets], target)),
          field(
            "Model name",
            h("input", { name: "model", value: model ?? stem, placeholder: "Made up" }),
            "Training again adds a version",
          ),
        ),
        status,
        h("div", h("button.primary", "Train")),
      ),
      moreOptions(others),
      card("The same with curl", null, command),
    ),
    card(
      "Columns",
      "Even when allowed, the target, ids and constants are not learnt from.",
      columnTable(columns, excluded, types),
    ),
  );
  showCommand();
  return [
    heading("Train a model", {
      trail: { href: `#/datasets/${id}`, name: datasetName(dataset) },
      facts: [plural(rows, "row")],
    }),
    form,
  ];
}
