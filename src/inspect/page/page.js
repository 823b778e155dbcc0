// Helpers that all pages share. Text from the data is only ever inserted as a text node, never as HTML.
"use strict";
const DATA = JSON.parse(document.getElementById("data").textContent);
const MAIN = document.querySelector("main");
const INK = () => getComputedStyle(document.body).color;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(child => child != null));
  return made;
}

function withUnit(value, step, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; ++unit) value /= step;
  const size = Math.abs(value);
  return `${value.toFixed(size >= 99.95 || Number.isInteger(value) ? 0 : size >= 9.995 ? 1 : 2)} ${units[unit]}`;
}
const asTime = nanoseconds => withUnit(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);
const asSize = bytes => withUnit(bytes, 1024, ["B", "KiB", "MiB", "GiB"]);

function cellText(key, value) {
  if (value == null) return "";
  // A long module path keeps its end, which is the part that identifies it.
  if (typeof value == "string") return /^[\w.*+()]{65,}$/.test(value) ? `…${value.slice(-63)}` : value;
  if (typeof value != "number") return JSON.stringify(value);
  if (key.endsWith("_us")) return asTime(1e3 * value);
  if (key.endsWith("_bytes")) return asSize(value);
  if (key == "flops_per_second") return withUnit(value / 1e6, 1000, ["M", "G", "T", "P"]);
  if (key == "bytes_per_second") return withUnit(value / 1e6, 1000, ["MB/s", "GB/s"]);
  if (key.endsWith("share") || key.startsWith("within")) return `${(100 * value).toFixed(1)}%`;
  if (key == "ratio") return `${value.toFixed(2)}×`;
  if (key == "cosine") return value.toFixed(6);
  if (Number.isInteger(value)) return `${value}`;
  return Math.abs(value) < 1e-3 ? value.toExponential(2) : `${+value.toPrecision(3)}`;
}

// These keys get a clearer column heading than their own words. src/inspect/tables.cpp has the same list.
const COLUMN_HEADINGS = {
  flops_per_second: "FLOP/s", bytes_per_second: "Bandwidth", loss_us: "Change in time", loss_bytes: "Change in memory",
  free_us: "Idle", bubble_us: "Pipeline bubble", preparing_us: "Time to first kernel", self_us: "Self time",
  host_us: "Host time", device_us: "Device time", error: "Relative error", distance: "L2 distance", nans: "NaNs",
  wait_us: "Waiting", roofline_share: "Share of roofline",
  "within_0.1_percent": "Within 0.1%", "within_0.5_percent": "Within 0.5%",
};

function headingOf(key) {
  const words = COLUMN_HEADINGS[key] ?? key.replace(/_(us|bytes)$/, "");
  return words[0].toUpperCase() + words.slice(1).replaceAll("_", " ");
}

/** Builds a table that can be sorted and filtered. Only its first rows, or those around `focus`, are put in the document. */
function table(id, title, rows, classOf = () => "", focus = null) {
  if (!rows?.length) return null;
  const MAX_ROWS = 300;
  // A column of zeros says nothing, unless its numbers are names.
  const keepsZeros = key => ["task", "trial", "source", "destination", "error"].includes(key);
  const keys = Object.keys(rows[0])
    .filter(key => rows.some(row => row[key] != null && row[key] !== "" && (row[key] !== 0 || keepsZeros(key))));
  const texts = new Set(keys.filter(key => rows.some(row => typeof row[key] == "string")));
  const [body, more] = [element("tbody"), element("p", {className: "hint"})];
  const filter = rows.length > 12 ? element("input", {type: "search", placeholder: "Filter", oninput: show}) : null;
  let [sorted, sortedBy] = [rows, null];
  function show() {
    const wanted = filter?.value.toLowerCase() ?? "";
    const kept = wanted ? sorted.filter(row => [...texts].some(key => row[key]?.toLowerCase().includes(wanted))) : sorted;
    const cell = (row, key) =>
      element("td", texts.has(key) ? {className: "text", title: row[key] ?? ""} : {}, cellText(key, row[key]));
    const line = row => element("tr", {className: classOf(row)}, keys.map(key => cell(row, key)));
    const isFocused = focus != null && kept == rows;
    const first = isFocused ? Math.max(0, focus - MAX_ROWS / 2) : 0;
    const shown = kept.slice(first, first + MAX_ROWS).map(line);
    body.replaceChildren(...shown);
    more.textContent = shown.length < kept.length ?
      `Showing rows ${first + 1} to ${first + shown.length} of ${kept.length}. Sort or filter to see the others.` : "";
    if (!isFocused) return;
    const row = shown[focus - first];
    row.classList.add("focus");
    requestAnimationFrame(() => (body.closest(".scrolls").scrollTop = row.offsetTop - 4 * row.offsetHeight));
  }
  function sortBy(key) {
    const order = texts.has(key) ? (a, b) => (a[key] ?? "").localeCompare(b[key] ?? "") : (a, b) => b[key] - a[key];
    sorted = sortedBy == key ? [...sorted].reverse() : [...rows].sort(order);
    sortedBy = key;
    show();
  }
  show();
  const heading = key => element("th", {className: texts.has(key) ? "text" : "", onclick: () => sortBy(key)}, headingOf(key));
  const whole = element("table", {}, element("thead", {}, element("tr", {}, keys.map(heading))), body);
  return element("section", {id}, element("h2", {}, title), filter, element("div", {className: "scrolls"}, whole), more);
}

function figures(pairs) {
  const known = pairs.filter(([, text]) => text);
  return element("div", {className: "figures"}, known.map(([label, text]) => element("div", {}, element("b", {}, text), label)));
}

const warnings = texts => texts.map(text => element("p", {className: "warning"}, text));

function legend(entries) {
  const key = ([text, colour]) => element("span", {}, element("i", {style: `background: ${colour}`}), text);
  return element("div", {className: "legend"}, entries.map(key));
}

/** Clears the canvas, and returns a context that draws in CSS pixels, with the canvas's width. */
function surface(canvas, height) {
  const [width, scale] = [canvas.clientWidth, devicePixelRatio];
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * scale, height * scale];
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  Object.assign(pen, {font: "11px system-ui, sans-serif", textBaseline: "middle", fillStyle: INK()});
  return [pen, width];
}

function heading(title) {
  document.title = title;
  return element("h1", {}, title);
}
