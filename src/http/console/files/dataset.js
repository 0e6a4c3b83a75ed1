// One dataset: what each column holds, and its first rows.

import * as api from "./api.js";
import { bars, histogram } from "./charts.js";
import { h } from "./dom.js";
import { bytes, clipped, count, datasetName, number, percent, plural, when } from "./format.js";
import { badge, card, deleteButton, heading, later, pagedTable, table, warnings } from "./parts.js";

const COLUMNS_A_PAGE = 50;

function distribution({ top, missing, spread, name }, rows) {
  if (spread) return histogram(spread.counts, `How ${name} is distributed`);
  const level = ({ value, count }) => ({ name: value, size: count, text: percent(count / (rows - missing)) });
  return top && bars(top.slice(0, 3).map(level), rows - missing);
}

export function summary({ type, min, max, mean, distinct, width, spread }) {
  if (type === "text")
    return spread && `about ${count(Math.ceil(spread.from))} to ${count(Math.floor(spread.to))} characters`;
  if (type === "datetime" && min) return `${min.slice(0, 10)} to ${max.slice(0, 10)}`;
  if (min != null) return `${number(min)} to ${number(max)}, mean ${number(mean)}`;
  return distinct != null ? plural(distinct, "level") : width != null && plural(width, "position");
}

async function columns({ id, rows, columns }) {
  const page = async (after) => {
    const { items, next } = await api.get(`datasets/${id}/histograms?limit=${COLUMNS_A_PAGE}&after=${after}`);
    const withSpread = (column) => ({ ...column, spread: items.find((item) => item.column === column.name) });
    return { items: columns.slice(after, Number(after) + COLUMNS_A_PAGE).map(withSpread), next };
  };
  return pagedTable(
    [
      ["Column", ({ name }) => name, "name"],
      ["Type", ({ type }) => badge(type)],
      ["Distribution", (column) => distribution(column, rows), "spread"],
      ["Values", summary, "faint"],
      [
        "Missing",
        ({ missing }) => (missing ? badge(`${count(missing)} (${percent(missing / rows)})`, "warning") : "0"),
        "number",
      ],
    ],
    await page(0),
    page,
  );
}

async function firstRows({ id, columns }) {
  const { items } = await api.get(`datasets/${id}/rows?limit=8`);
  const cell = (value) =>
    value == null ? h("span.note", "–") : clipped(typeof value === "string" ? value : JSON.stringify(value), 110);
  return table(
    columns.slice(0, COLUMNS_A_PAGE).map(({ name }) => [name, (row) => cell(row[name]), "unbroken"]),
    items,
  );
}

export async function datasetPage(id) {
  const [dataset, status] = [await api.get(api.path`datasets/${id}`), h("div")];
  const { rows, dialect, created_at } = dataset;
  return [
    heading(datasetName(dataset), {
      trail: { href: "#/datasets", name: "Datasets" },
      facts: [
        plural(rows, "row"),
        plural(dataset.columns.length, "column"),
        `read as ${dialect.format}`,
        bytes(dataset.bytes),
        when(created_at),
      ],
      actions: [
        deleteButton("this dataset", `datasets/${id}`, status, () => (location.hash = "#/datasets")),
        h("a.button.primary", { href: `#/datasets/${id}/train` }, "Train a model"),
      ],
    }),
    status,
    warnings(dataset.warnings),
    h("div.card.flush.profile", later(columns(dataset))),
    card("First rows", "As they were read", later(firstRows(dataset))),
  ];
}
