// The list of jobs, and one job as it runs.

import * as api from "./api.js";
import { costCurve, fitCurve } from "./charts.js";
import { fill, h } from "./dom.js";
import { bytes, capitalised, count, duration, number, plural, when } from "./format.js";
import {
  attempt,
  badge,
  card,
  empty,
  heading,
  later,
  listing,
  message,
  problem,
  snippet,
  trainAgain,
} from "./parts.js";

const STAGES = ["waiting", "encoding", "validating", "fitting", "done"];
const FAILURES = {
  diverged: "The training ran away",
  not_enough_memory: "There is not enough memory",
  timed_out: "It ran out of time",
  too_many_attempts: "It kept taking the server down",
  storage_full: "The disk is full",
  damaged_data: "A stored file is damaged",
  internal: "Something broke in linclass",
};

const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
const statusBadge = ({ status }) => badge(status, status);

/** Calls `show` with each state of a job until it ends, through restarts and outages. */
async function follow(job, signal, show) {
  while (!job.finished_at && !signal.aborted) {
    try {
      for await (job of api.events(`jobs/${job.id}/events`, signal)) show(job);
    } catch (error) {
      if (!signal.aborted) show(job, error);
    }
    if (!job.finished_at) await pause(1);
  }
}

export async function jobsPage(signal) {
  const [live, trouble] = [new Map(), h("div")];
  const cell = (content) => (job) => {
    const place = h("span", [content(job)]);
    if (!job.finished_at) live.set(place, { id: job.id, content });
    return place;
  };
  const list = await listing("jobs", [
    ["Job", ({ id, spec }) => h("a", { href: `#/jobs/${id}` }, `Predict ${spec.target}`), "name"],
    ["Status", cell(statusBadge)],
    [
      "Model",
      cell(({ model, spec }) =>
        model ? h("a", { href: api.path`#/models/${model}` }, model) : h("span.note", spec.model),
      ),
    ],
    ["Posted", ({ created_at }) => when(created_at), "faint aside"],
    ["Took", cell(({ started_at, finished_at }) => duration(started_at, finished_at)), "number"],
  ]);
  (async () => {
    while (list && (await pause(1), !signal.aborted)) {
      const { items = [], error } = live.size ? await api.get("jobs?limit=200").catch((error) => ({ error })) : {};
      if (!error || !trouble.firstChild) fill(trouble, error && problem(error, "This list may be out of date"));
      for (const [place, { id, content }] of live) {
        const job = items.find((job) => job.id === id);
        if (job) fill(place, content(job));
        if (job?.finished_at) live.delete(place);
      }
    }
  })();
  const start = h("a.button.primary", { href: "#/datasets" }, "Choose a dataset");
  return [
    heading("Jobs", { facts: ["Each trains one version of a model"] }),
    trouble,
    list || empty("No jobs yet", "A job starts when you train a model.", start),
  ];
}

function stages({ status, progress: { stage } }) {
  const reached = STAGES.indexOf(stage);
  const state = (at) =>
    at < reached || status === "succeeded"
      ? "past"
      : at === reached && ["queued", "running"].includes(status)
        ? "now"
        : null;
  return STAGES.map((name, at) =>
    h("li", { class: state(at), "aria-current": state(at) === "now" && "step" }, capitalised(name)),
  );
}

function outcome({ status, error, model, spec }) {
  const again = h("a.button", { href: trainAgain(spec) }, "Train again");
  if (status === "succeeded")
    return h(
      "div.notice.good.row",
      h("strong", `${model} is ready`),
      h("a.button.primary", { href: api.path`#/models/${model}` }, "Open the model"),
    );
  if (status === "failed")
    return h(
      "div.notice.bad.row",
      { role: "alert" },
      h(
        "div",
        h("strong", FAILURES[error.code] ?? "This data cannot be trained on as asked"),
        h("p", message(error.detail)),
      ),
      again,
    );
  return status === "cancelled" && h("div.notice.row", h("strong", "It was cancelled, and made no model"), again);
}

export async function jobPage(id, signal) {
  const [first, opened, costs] = [await api.get(api.path`jobs/${id}`), performance.now(), []];
  const [label, took, steps, figures, curve, trouble] = [
    h("span", { role: "status" }),
    h("span"),
    h("ol.steps"),
    h("p.facts"),
    h("div"),
    h("div"),
  ];
  const [ending, sawNote] = [
    h("div.stack"),
    h("p.note", "Each setting and fold is a fit of its own, so the cost jumps between them."),
  ];
  const meter = h("progress", { max: 1, value: 0, "aria-label": "Done" });
  const cancel = h("button.danger", { onclick: attempt(trouble, () => api.post(`jobs/${first.id}/cancel`)) }, "Cancel");
  const show = (job, error) => {
    const { stage, done, trials, iteration, cost, gap } = job.progress;
    if (label.textContent !== job.status) fill(label, statusBadge(job));
    fill(
      took,
      job.finished_at
        ? `took ${duration(job.started_at ?? job.finished_at, job.finished_at)}`
        : `attempt ${Math.max(job.attempts, 1)}`,
    );
    fill(steps, stages(job));
    const fit =
      cost == null
        ? []
        : [
            `iteration ${count(iteration)}`,
            `cost ${cost.toPrecision(5)}`,
            gap != null && gap < 1 && `gap to the minimum ${number(gap)}`,
          ];
    fill(
      figures,
      [trials > 0 && `${plural(trials, "setting")} validated`, ...fit].map((fact) => fact && h("span", fact)),
    );
    meter.value = done;
    meter.hidden = job.status !== "running";
    sawNote.hidden = stage !== "validating";
    fill(trouble, error && problem(error, "Lost touch with the job; trying again"));
    fill(ending, outcome(job));
    steps.hidden = Boolean(job.finished_at) && !job.model;
    cancel.hidden = Boolean(job.finished_at);
    if (cost != null && !job.finished_at) costs.push([(performance.now() - opened) / 1000, cost]);
    // A long job keeps every other point, so that drawing stays quick.
    if (costs.length > 600) costs.splice(0, Infinity, ...costs.filter((_, at) => at % 2));
    const seen = costs.length > 1 && costCurve("Seconds watched", costs);
    const waiting = h(
      "p.note",
      job.finished_at
        ? job.model
          ? "The final fit needed too few steps for a curve."
          : "There is no curve to show."
        : "The curve appears once a fit is under way.",
    );
    // The model may have been deleted.
    const final =
      job.model &&
      api.get(api.path`models/${job.model}`).then(
        ({ fit }) => fitCurve(fit),
        () => false,
      );
    fill(curve, final ? later(final.then((chart) => chart || seen || waiting)) : seen || waiting);
  };
  show(first);
  follow(first, signal, show);
  const facts = [
    h("a", { href: `#/datasets/${first.dataset}` }, "Its dataset"),
    when(first.created_at),
    took,
    `${first.finished_at ? "" : "at least "}${bytes(first.memory_bytes)} of memory`,
  ];
  return [
    heading(`Predict ${first.spec.target}`, {
      trail: { href: "#/jobs", name: "Jobs" },
      badges: label,
      facts,
      actions: cancel,
    }),
    trouble,
    ending,
    steps,
    meter,
    h(
      "div.split",
      card("Cost", null, figures, curve, sawNote),
      card("Spec", "As it was posted", snippet(JSON.stringify(first.spec, null, 2))),
    ),
  ];
}
