// The list of models, and the frame around one version's tabs.

import * as api from "./api.js";
import { h } from "./dom.js";
import { effectsTab } from "./effects.js";
import { METRICS, count, plural, when, words } from "./format.js";
import { badge, empty, fileButton, heading, listing } from "./parts.js";
import { qualityTab } from "./quality.js";
import { trialTab } from "./trial.js";
import { versionsTab } from "./versions.js";
import { weightsTab } from "./weights.js";

const TABS = new Map([
  ["quality", ["Quality", qualityTab]],
  ["effects", ["Effects", effectsTab]],
  ["weights", ["Weights", weightsTab]],
  ["try", ["Try it", trialTab]],
  ["versions", ["Versions", versionsTab]],
]);

export async function modelsPage() {
  const metric = (name) => [METRICS[name].name, ({ validation }) => METRICS[name].show(validation?.[name]), "number"];
  const list = await listing("models", [
    [
      "Newest version",
      ({ name, version }) => h("a", { href: api.path`#/models/${name}@${version}` }, `${name}@${version}`),
      "name",
    ],
    [
      "Aliases",
      ({ aliases }) => Object.entries(aliases).map(([alias, version]) => badge(`${alias} → ${version}`, "accent")),
    ],
    ["Predicts", ({ target }) => target, "aside"],
    ["Classes", ({ class_count }) => count(class_count), "number aside"],
    ...["accuracy", "roc_auc", "log_loss"].map(metric),
    ["Trained", ({ created_at }) => when(created_at), "faint"],
  ]);
  const start = h("a.button.primary", { href: "#/datasets" }, "Choose a dataset");
  const status = h("div");
  const actions = fileButton("Import a model", status, async (file) => {
    const { name, version } = await api.post("models/import", file);
    location.hash = api.path`#/models/${name}@${version}`;
  });
  return [
    heading("Models", { facts: ["With their figures on held-out rows"], actions }),
    status,
    list || empty("No models yet", "Upload a file and train one. It takes seconds.", start),
  ];
}

export async function modelPage(reference, tab) {
  const model = await api.get(api.path`models/${reference}`);
  const { name, version, spec, classes, rows, features, aliases, job, created_at } = model;
  Object.assign(model, { reference: `${name}@${version}`, route: api.path`models/${name}@${version}` });
  const shown = TABS.has(tab) ? tab : "quality";
  const link = ([id, [title]]) =>
    h("a", { href: `#/${model.route}/${id}`, "aria-current": id === shown && "page" }, title);
  return [
    heading(model.reference, {
      trail: { href: "#/models", name: "Models" },
      badges: aliases.map((alias) => badge(alias, "accent")),
      facts: [
        ["Predicts ", h("strong", spec.target)],
        plural(classes.length, "class", "classes"),
        plural(rows, "row"),
        plural(features, "feature"),
        `${words(spec.loss)} loss`,
        job ? h("a", { href: `#/jobs/${job}` }, when(created_at)) : `imported ${when(created_at)}`,
      ],
    }),
    h("nav.tabs", { "aria-label": "Model" }, [...TABS].map(link)),
    await TABS.get(shown)[1](model),
  ];
}
