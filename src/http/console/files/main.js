// Shows the page that the address names, and asks for the key when the server wants one.

import { key } from "./api.js";
import { datasetPage } from "./dataset.js";
import { datasetsPage } from "./datasets.js";
import { fill, h } from "./dom.js";
import { jobPage, jobsPage } from "./jobs.js";
import { modelPage, modelsPage } from "./models.js";
import { empty, field, heading, problem, reload } from "./parts.js";
import { trainPage } from "./train.js";

const [main, forgetKey, root] = [
  document.querySelector("main"),
  document.querySelector("#forget-key"),
  document.documentElement,
];
let leaving = new AbortController();

/** `signal` is aborted when the user leaves the page. */
async function page([section, id, part, spec], signal) {
  if (section === "datasets")
    return !id
      ? datasetsPage(signal)
      : part === "train"
        ? trainPage(id, JSON.parse(decodeURIComponent(spec ?? "{}")))
        : datasetPage(id);
  if (section === "jobs") return id ? jobPage(decodeURIComponent(id), signal) : jobsPage(signal);
  if (section === "models") return id ? modelPage(decodeURIComponent(id), part) : modelsPage();
  return [
    heading("Not found"),
    empty("There is no such page", "Check the address.", h("a.button", { href: "#/" }, "Go to the datasets")),
  ];
}

function keyPage(error) {
  const secret = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "current-password" });
  const submit = (event) => {
    event.preventDefault();
    key.set(secret.value.trim());
    reload();
  };
  return h(
    "form.card.narrow.stack",
    { onsubmit: submit },
    h("h1", "Enter an API key"),
    h("p.note", "This server needs one. It is kept in this tab only, until you close it."),
    key.get() && problem(error.status === 401 ? new Error("the server does not know that key") : error),
    field("API key", secret, "The secret alone, without a scope such as read: before it"),
    h("button.primary", "Continue"),
  );
}

function failurePage(error) {
  if (error.status === 401 || (error.status === 403 && key.get())) return keyPage(error);
  const action = error.status !== 404 && h("button", { onclick: reload }, "Try again");
  return [heading(error.status === 404 ? "Not found" : "Something went wrong", { actions: action }), problem(error)];
}

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const place = (location.hash.slice(2) || "datasets").split("/");
  for (const link of document.querySelectorAll(".top nav a"))
    link.ariaCurrent = link.hash === `#/${place[0]}` ? "page" : null;
  main.ariaBusy = "true";
  const content = await page(place, signal).catch(failurePage);
  if (signal.aborted) return;
  const wasOnTab = main.querySelector(".tabs")?.contains(document.activeElement);
  fill(main, content).ariaBusy = null;
  forgetKey.hidden = !key.get();
  document.title = `${main.querySelector("h1").textContent} · linclass`;
  main
    .querySelector(wasOnTab ? ".tabs [aria-current]" : "[type=password], h1[tabindex]")
    ?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

root.style.colorScheme = localStorage.getItem("theme") ?? "";
document.querySelector("#theme").addEventListener("click", () => {
  const isDark = root.style.colorScheme
    ? root.style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.style.colorScheme = isDark ? "light" : "dark"));
});
forgetKey.addEventListener("click", () => {
  key.set(null);
  reload();
});
addEventListener("hashchange", show);
show();
