// Values as people read them.

const orDash = (format) => (value) => (value == null ? "–" : format(value));

export const count = orDash((value) => value.toLocaleString("en", { maximumFractionDigits: 0 }));
export const figure = orDash((value) => value.toFixed(3).replace("-", "−"));
export const percent = orDash((value) => `${(100 * value).toFixed(1).replace("-", "−")}%`);
export const when = orDash((time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
);
export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const words = (name) => name.replaceAll("_", " ");
/** Unless it starts with a name, such as `linclass` or `churn@2`. */
export const capitalised = (text) =>
  text.replace(/^(?!linclass)[a-z](?=[a-z]*(?: |$))/, (letter) => letter.toUpperCase());
export const datasetName = ({ id, name }) => name || `Unnamed ${id.slice(-6)}`;
export const clipped = (text, length) =>
  [...text].length > length ? `${[...text].slice(0, length - 1).join("")}…` : text;

/** To about three digits, whatever its size. */
export const number = orDash((value) => {
  const size = Math.abs(value);
  const plain = size >= 100 ? count(value) : String(Number(value.toPrecision(3)));
  return (size >= 1e9 || (size < 1e-4 && size > 0) ? Number(value.toPrecision(3)).toExponential() : plain).replace(
    /^-/,
    "−",
  );
});

export const signed = orDash((value) => (value > 0 ? "+" : "") + number(value));

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${number(size / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(from, to) {
  const seconds = (new Date(to) - new Date(from)) / 1000;
  return !from || !to ? "–" : seconds < 120 ? `${number(seconds)} s` : `${number(seconds / 60)} min`;
}

/** One word of a shell command. */
export const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** The headline metrics, with how each is shown. */
export const METRICS = {
  accuracy: { name: "Accuracy", show: percent },
  roc_auc: { name: "ROC AUC", show: figure },
  log_loss: { name: "Log loss", show: figure, lowerIsBetter: true },
  f1: { name: "F1", show: figure },
  average_precision: { name: "Average precision", show: figure },
  balanced_accuracy: { name: "Balanced accuracy", show: percent },
  brier: { name: "Brier score", show: figure, lowerIsBetter: true },
};
