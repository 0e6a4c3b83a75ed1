// A model's versions side by side, its aliases, and its exports.

import * as api from "./api.js";
import { fill, h } from "./dom.js";
import { METRICS, count, datasetName, percent, when } from "./format.js";
import {
  attempt,
  badge,
  card,
  deleteButton,
  field,
  pagedTable,
  reload,
  save,
  select,
  table,
  warnings,
} from "./parts.js";

const SHOWN_METRICS = Object.entries(METRICS).slice(0, 5);
const EXPORTS = [
  ["JSON", "format=json", "json"],
  ["ONNX", "format=onnx", "onnx"],
  ["SQL for PostgreSQL", "format=sql&dialect=postgresql", "sql"],
  ["SQL for SQLite", "format=sql&dialect=sqlite", "sql"],
];

function versionsCard(model, first, load) {
  const [{ name }, status] = [model, h("div")];
  const route = (version) => api.path`models/${name}@${version}`;
  const link = ({ version }) =>
    h(
      "a",
      { href: `#/${route(version)}/versions`, "aria-current": version === model.version && "page" },
      `${name}@${version}`,
    );
  const remove = ({ version }) =>
    deleteButton(
      `${name}@${version}`,
      route(version),
      status,
      version === model.version ? () => (location.hash = "#/models") : reload,
    );
  return card(
    "Versions",
    "Each was validated on its own rows, so a small difference may be chance.",
    status,
    pagedTable(
      [
        ["Version", link, "name"],
        [
          "Aliases",
          ({ aliases, version }) =>
            Object.keys(aliases)
              .filter((alias) => aliases[alias] === version)
              .map((alias) => badge(alias, "accent")),
        ],
        ["Rows", ({ rows }) => count(rows), "number aside"],
        ...SHOWN_METRICS.map(([key, { name, show }]) => [
          name,
          ({ validation }) => show(validation?.[key]),
          key === "accuracy" ? "number" : "number aside",
        ]),
        ["Trained", ({ created_at }) => when(created_at), "faint aside"],
        ["", remove, "number"],
      ],
      first,
      load,
    ),
  );
}

function comparisonCard({ name, version, reference }, versions, datasets) {
  const others = versions.filter((other) => other.version !== version).map((other) => `${name}@${other.version}`);
  const [rival, result] = [select({}, others), h("div.stack")];
  const dataset = select({ required: true }, [
    ["", "Choose…"],
    ...datasets.map((each) => [each.id, `${datasetName(each)} (${count(each.rows)} rows)`]),
  ]);
  const compare = async () => {
    const { models } = await api.post("models/compare", { models: [rival.value, reference], dataset: dataset.value });
    const { value, low, high } = models[1].difference;
    fill(
      result,
      warnings(
        models.flatMap(({ model, warnings }) => warnings.map(({ detail }) => ({ detail: `\`${model}\`: ${detail}` }))),
      ),
      table(
        [
          ["Metric", ([, { name }]) => name],
          ...models.map(({ model, metrics }) => [model, ([key, { show }]) => show(metrics[key]), "number"]),
          ["Difference", ([key, { show }]) => (value[key] > 0 ? "+" : "") + show(value[key]), "number"],
          [
            "95% interval",
            ([key, { show }]) => low[key] != null && `${show(low[key])} to ${show(high[key])}`,
            "number",
          ],
        ],
        [
          ...SHOWN_METRICS,
          ["precision", { name: "Precision", show: percent }],
          ["recall", { name: "Recall", show: percent }],
        ],
      ),
    );
  };
  return (
    others.length > 0 &&
    datasets.length > 0 &&
    card(
      "Compare on the same rows",
      "Use a dataset that neither version was trained on.",
      h(
        "form.actions",
        { onsubmit: attempt(result, compare) },
        field("Against", rival),
        field("Dataset", dataset),
        h("button", "Compare"),
      ),
      result,
    )
  );
}

function aliasCard({ name, version, reference }, aliases) {
  const [alias, status] = [h("input", { value: "production", required: true }), h("div")];
  const route = (alias) => api.path`models/${name}/aliases/${alias}`;
  const point = () => {
    const isAMove = aliases.some(([name, now]) => name === alias.value && now !== version);
    return (
      (!isAMove || confirm(`Move ${alias.value} to ${reference}? Its callers get that version at once.`)) &&
      api.put(route(alias.value), { version }).then(reload)
    );
  };
  const columns = [
    ["Alias", ([alias]) => badge(alias, "accent")],
    ["Names", ([, version]) => `${name}@${version}`],
    ["", ([alias]) => deleteButton(`the alias ${alias}`, route(alias), status, reload), "number"],
  ];
  return card(
    "Aliases",
    [
      "A request for ",
      h("code", name),
      " gets ",
      h("code", "production"),
      " if it is set, and otherwise the newest version.",
    ],
    aliases.length > 0 && table(columns, aliases),
    h(
      "form.actions",
      { onsubmit: attempt(status, point) },
      field("Alias", alias),
      h("button.primary", `Point it at ${reference}`),
    ),
    status,
  );
}

function exportCard({ name, version, route }) {
  const status = h("div");
  const download = ([title, query, ending]) =>
    h(
      "button",
      {
        onclick: attempt(status, async () =>
          save(await api.blob(`${route}/export?${query}`), `${name}-${version}.${ending}`),
        ),
      },
      title,
    );
  return card(
    "Export",
    "With its preprocessing and its decision rule. Another linclass can import the JSON.",
    h("div.actions", EXPORTS.map(download)),
    status,
  );
}

export async function versionsTab(model) {
  const load = (after) =>
    api.get(api.path`models/${model.name}/versions?limit=50` + (after ? api.path`&after=${after}` : ""));
  const [first, datasets] = await Promise.all([load(), api.get("datasets")]);
  return [
    versionsCard(model, first, load),
    comparisonCard(model, first.items, datasets.items),
    h("div.split.even", aliasCard(model, Object.entries(first.items[0].aliases)), exportCard(model)),
  ];
}
