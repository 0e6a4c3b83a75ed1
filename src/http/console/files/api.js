// Calls the API. A failure is thrown as an Error with the problem's `status` and `code`.

import { quoted } from "./format.js";

const ROOT = new URL("api/v1/", location.href);

export const key = {
  get: () => sessionStorage.getItem("key"),
  set: (secret) => (secret ? sessionStorage.setItem("key", secret) : sessionStorage.removeItem("key")),
};

/** A template tag that escapes each value. */
export const path = (parts, ...values) =>
  String.raw(parts, ...values.map((value) => encodeURIComponent(value).replaceAll("%40", "@")));

const credentials = () => (key.get() ? { authorization: `Bearer ${key.get()}` } : {});
const unreachable = () =>
  Object.assign(new Error("linclass did not answer. Is it still running?"), { code: "unreachable" });

function failure(status, problem) {
  return Object.assign(new Error(problem?.detail ?? `the server answered ${status}`), { status, code: problem?.code });
}

async function request(method, route, { body, signal, accept = "*/*" } = {}) {
  const options = {
    method,
    signal,
    headers: { accept, ...credentials() },
    body: body instanceof Blob ? body : JSON.stringify(body),
  };
  const reply = await fetch(new URL(route, ROOT), options).catch(() => Promise.reject(unreachable()));
  if (!reply.ok) throw failure(reply.status, await reply.json().catch(() => null));
  return reply;
}

export const get = async (route) => (await request("GET", route)).json();
export const post = async (route, body) => (await request("POST", route, { body })).json();
export const put = (route, body) => request("PUT", route, { body });
export const remove = (route) => request("DELETE", route);
export const blob = async (route) => (await request("GET", route)).blob();

/** Scores a file into CSV. */
export async function score(route, file) {
  const reply = await request("POST", route, { body: file, accept: "text/csv" });
  return { scores: await reply.blob(), warnings: JSON.parse(reply.headers.get("linclass-warnings") ?? "[]") };
}

/** Unlike fetch, XMLHttpRequest says how much has been sent. */
export function upload(files, options, onProgress) {
  return new Promise((resolve, reject) => {
    const transfer = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    transfer.open("POST", new URL(`datasets?${new URLSearchParams(options)}`, ROOT));
    Object.entries(credentials()).forEach((header) => transfer.setRequestHeader(...header));
    transfer.upload.onprogress = ({ loaded }) => onProgress(loaded);
    transfer.onload = () =>
      transfer.status === 201 ? resolve(transfer.response) : reject(failure(transfer.status, transfer.response));
    transfer.onerror = () => reject(unreachable());
    const form = new FormData();
    files.forEach((file) => form.append("data", file));
    transfer.send(files.length > 1 ? form : files[0]);
  });
}

/** The data of each server-sent event. EventSource could not send the key. */
export async function* events(route, signal) {
  const reader = (await request("GET", route, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
  }
}

/** The command that makes the same POST. */
export function curl(route, body) {
  const authorization = key.get() ? '-H "Authorization: Bearer $API_KEY" ' : "";
  return `curl ${authorization}${quoted(new URL(route, ROOT).href)} \\\n  -d ${quoted(JSON.stringify(body))}`;
}
