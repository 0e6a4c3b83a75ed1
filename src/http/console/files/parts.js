// The pieces that pages are made of.

import * as api from "./api.js";
import { fill, h } from "./dom.js";
import { capitalised } from "./format.js";

export function heading(title, { trail, badges, facts = [], actions } = {}) {
  return h(
    "div.heading",
    h(
      "div",
      trail && h("a.trail", { href: trail.href }, trail.name),
      h("div.title", h("h1", { tabindex: -1 }, title), badges),
      h(
        "p.facts",
        facts.filter(Boolean).map((fact) => h("span", fact)),
      ),
    ),
    h("div.actions", actions),
  );
}

export const card = (title, note, ...body) => h("section.card", h("h2", title), note && h("p.note", note), body);
export const badge = (text, kind = "plain") => h(`span.badge.${kind}`, text);
export const empty = (title, advice, action) => h("div.card.empty", h("h2", title), h("p.note", advice), action);

/** A message of the API's, in which backticks mark names. */
export const message = (detail) =>
  capitalised(detail)
    .split("`")
    .map((part, at) => (at % 2 ? h("code", part) : part));
export const problem = (error, title) =>
  h("div.notice.bad", { role: "alert" }, title && h("strong", title), h("p", message(error.message)));

export function warnings(list) {
  const items = list.map(({ detail }) => h("p", message(detail)));
  const more = items.splice(4);
  return (
    list.length > 0 &&
    h("div.notice.warning", items, more.length > 0 && h("details", h("summary", `${more.length} more`), more))
  );
}

/** A place that is filled when `content` arrives, or with why it did not. */
export function later(content) {
  const place = h("div", h("p.note", { "aria-busy": "true" }, "Loading…"));
  content.catch(problem).then((arrived) => fill(place, arrived));
  return place;
}

/** An event handler that does one `work` at a time, and shows any failure in `status`. */
export function attempt(status, work) {
  return async (event) => {
    event.preventDefault();
    const control = event.currentTarget;
    if (control.ariaBusy === "true") return;
    control.ariaBusy = "true";
    try {
      await work(event);
      status.querySelector(":scope > [role=alert]")?.remove();
    } catch (error) {
      fill(status, problem(error));
    }
    control.ariaBusy = null;
  };
}

export const reload = () => dispatchEvent(new HashChangeEvent("hashchange"));

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Hands the file that is chosen to `work`. */
export function fileButton(title, status, work) {
  const chooser = h("input", {
    type: "file",
    onchange: attempt(status, () => work(chooser.files[0]).finally(() => (chooser.value = ""))),
  });
  return h("label.button", title, chooser);
}

/** The address of the training form, filled in from a spec. */
export const trainAgain = ({ dataset, ...spec }) =>
  api.path`#/datasets/${dataset}/train/${JSON.stringify(spec, (_, value) => value ?? undefined)}`;

export function deleteButton(what, route, status, afterwards) {
  const remove = () => confirm(`Delete ${what}? This cannot be undone.`) && api.remove(route).then(afterwards);
  return h("button.quiet.danger", { "aria-label": `Delete ${what}`, onclick: attempt(status, remove) }, "Delete");
}

/** Each column is `[heading, item => content, class]`. */
export function table(columns, items) {
  const body = h("tbody");
  const head = h(
    "thead",
    h(
      "tr",
      columns.map(([name, , kind]) => h("th", { scope: "col", class: kind }, name)),
    ),
  );
  const row = (item) =>
    h(
      "tr",
      columns.map(([, content, kind]) => h("td", { class: kind }, [content(item)])),
    );
  const add = (more) => body.append(...more.map(row));
  add(items);
  return Object.assign(h("div.scroll", { tabindex: 0 }, h("table", head, body)), { add });
}

/** A table that grows by a page at a time. `load(cursor)` gives `{items, next}`. */
export function pagedTable(columns, { items, next }, load) {
  const [rows, status] = [table(columns, items), h("div")];
  const showMore = async () => {
    ({ items, next } = await load(next));
    rows.add(items);
    more.hidden = !next;
  };
  const more = h("button.more", { type: "button", hidden: !next, onclick: attempt(status, showMore) }, "Show more");
  return [rows, status, more];
}

export function longTable(columns, items, size) {
  const page = (start) => ({
    items: items.slice(start, start + size),
    next: start + size < items.length && start + size,
  });
  return pagedTable(columns, page(0), page);
}

/** One of the API's lists as a table, or nothing if it is empty. */
export async function listing(route, columns) {
  const first = await api.get(`${route}?limit=50`);
  const load = (after) => api.get(route + api.path`?limit=50&after=${after}`);
  return first.items.length > 0 && h("div.card.flush", pagedTable(columns, first, load));
}

export const field = (name, control, hint) => h("label.field", h("span", name), control, hint && h("small", hint));

/** Each choice is a string, or `[value, text]`. */
export function select(attributes, choices, chosen) {
  const option = ([value, text = value]) => h("option", { value, selected: value === chosen }, text);
  return h(
    "select",
    attributes,
    choices.map((choice) => option([choice].flat())),
  );
}

export function snippet(text = "") {
  const code = h("pre", { tabindex: 0 }, text);
  const copy = async () => {
    getSelection().selectAllChildren(code);
    // The clipboard is only there on HTTPS and localhost. Elsewhere the text is left selected.
    await navigator.clipboard?.writeText(code.textContent);
  };
  const block = h("div.snippet", code, h("button.quiet", { type: "button", onclick: copy }, "Copy"));
  return Object.assign(block, { show: (next) => fill(code, next) });
}
