// The list of datasets, and the place to drop a new one.

import * as api from "./api.js";
import { fill, h } from "./dom.js";
import { bytes, count, datasetName, when } from "./format.js";
import { field, heading, listing, problem, select } from "./parts.js";

function readingOptions() {
  const choice = (title, name, choices) => field(title, select({ name }, [["", "Work it out"], ...choices]));
  return h(
    "form.fields",
    { onsubmit: (event) => event.preventDefault() },
    choice("Delimiter", "delimiter", ["comma", "semicolon", "tab", "bar", "space", "none"]),
    choice("First row", "header", [
      ["true", "Names"],
      ["false", "Data"],
    ]),
    choice("Decimal mark", "decimal", [
      [".", "1.5"],
      [",", "1,5"],
    ]),
    choice("Date order", "date_order", [
      ["dmy", "Day first"],
      ["mdy", "Month first"],
      ["ymd", "Year first"],
    ]),
    field("Also missing", h("input", { name: "missing", placeholder: "NA,?" })),
    field("Sheet", h("input", { name: "sheet", placeholder: "Name or number" })),
  );
}

function dropZone(signal) {
  const [status, options] = [h("div", { "aria-live": "polite" }), readingOptions()];
  const folded = h("details", h("summary", "Reading options"), options);
  const send = async (files) => {
    if (!files.length) return;
    const more = files.length > 1 ? ` and ${files.length - 1} more` : "";
    const file = { name: files[0].name + more, size: files.reduce((sum, { size }) => sum + size, 0) };
    const [meter, stage] = [h("progress", { max: file.size, value: 0, "aria-label": "Sent" }), h("span.note")];
    fill(status, h("div.transfer", h("strong", file.name), stage, meter));
    const onProgress = (sent) => {
      fill(stage, sent < file.size ? `${bytes(sent)} of ${bytes(file.size)}` : "Reading the columns…");
      if (sent < file.size) meter.value = sent;
      else meter.removeAttribute("value");
    };
    try {
      const { id } = await api.upload(
        files,
        { name: file.name, ...Object.fromEntries([...new FormData(options)].filter(([, value]) => value)) },
        onProgress,
      );
      if (!signal.aborted) location.hash = `#/datasets/${id}`;
    } catch (error) {
      fill(status, problem(error, `${file.name} was not stored`));
      folded.open ||= error.code === "ambiguous_file";
    }
    chooser.value = "";
  };
  const chooser = h("input", { type: "file", multiple: true, onchange: () => send([...chooser.files]) });
  const zone = h(
    "label.drop",
    chooser,
    h("strong", "Drop a file here, or ", h("u", "choose one"), ". Several files become one dataset"),
    h("span.note", "CSV, Excel, JSON, Parquet, Arrow and more, zipped or not, with a column for what you want to predict"),
  );
  // A file that misses the zone would otherwise be opened by the browser.
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(
      type,
      (event) => {
        event.preventDefault();
        zone.classList.toggle("over", type === "dragover");
        if (type === "drop") send([...event.dataTransfer.files]);
      },
      { signal },
    );
  }
  return h("div.stack", zone, status, folded);
}

export async function datasetsPage(signal) {
  const list = await listing("datasets", [
    ["Name", (dataset) => h("a", { href: `#/datasets/${dataset.id}` }, datasetName(dataset)), "name"],
    ["Rows", ({ rows }) => count(rows), "number"],
    ["Columns", ({ column_count }) => count(column_count), "number"],
    ["Stored size", (dataset) => bytes(dataset.bytes), "number aside"],
    ["Uploaded", ({ created_at }) => when(created_at), "faint aside"],
    ["", ({ id }) => h("a", { href: `#/datasets/${id}/train` }, "Train"), "number"],
  ]);
  const facts = [
    list ? "Files to learn from" : "There are none yet. Upload a file, name the column to predict, and get a model.",
  ];
  return [heading("Datasets", { facts }), dropZone(signal), list];
}
