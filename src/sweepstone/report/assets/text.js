// Units, labels and elements. Users' text goes into text nodes, or through `plain` into a chart.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
DATA.cells.forEach((cell, index) => (cell.index = index));

const SI = [[1e15, "P"], [1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"], [1, ""], [1e-3, "m"], [1e-6, "µ"], [1e-9, "n"]];
const BINARY = [[2 ** 40, "Ti"], [2 ** 30, "Gi"], [2 ** 20, "Mi"], [2 ** 10, "Ki"], [1, ""]];

// Ticks are round numbers, so they drop the trailing zeros that a measurement keeps.
function digits(value, tick) {
  if (value >= 999.5) return Math.round(value).toLocaleString("en");
  return tick ? String(Number(value.toPrecision(4))) : value.toPrecision(3);
}

// A unit is a function from a value to its text. `scale` gives the multiple that a value is shown in.
function unit(prefixes, join) {
  const prefix = (value) => prefixes.find(([size]) => value >= size * 0.9995) ?? prefixes.at(-1);
  const format = (value, tick) => {
    if (value === 0) return "0";
    const [size, letter] = prefix(value);
    return join(digits(value / size, tick), letter);
  };
  return Object.assign(format, { scale: (value) => prefix(value)[0] });
}

const seconds = unit(SI.slice(5), (number, prefix) => `${number} ${prefix}s`);
const joules = unit(SI, (number, prefix) => `${number} ${prefix}J`);
const bytes = unit(BINARY, (number, prefix) => `${number} ${prefix}B`);
const amount = unit(SI.slice(0, 6), (number, prefix) => number + prefix);
const flopRate = unit(SI.slice(0, 6), (number, prefix) => `${number} ${prefix}FLOP/s`);
const exponential = (value, tick) => (value === 0 ? "0" : value.toExponential(tick ? 0 : 1));
const percent = (ratio) => `${ratio >= 1 ? "+" : "−"}${Math.abs((ratio - 1) * 100).toFixed(0)}%`;

// Plotly reads a subset of HTML in every label.
const plain = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const shorten = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const lines = (...parts) => parts.filter(Boolean).map(plain).join("<br>");
const spelled = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const natural = new Intl.Collator("en", { numeric: true }).compare;
const distinct = (items) => [...new Set(items)];

function groups(items, key) {
  const found = new Map();
  for (const item of items) {
    const name = JSON.stringify(key(item));
    if (!found.has(name)) found.set(name, []);
    found.get(name).push(item);
  }
  return [...found.values()];
}

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null && child !== undefined));
  return node;
}

const interval = (cell) =>
  cell.time_ci_low_s && cell.time_ci_high_s ? `${seconds(cell.time_ci_low_s)} – ${seconds(cell.time_ci_high_s)}` : null;
const standing = ({ text, tied }) => (tied ? `${text} tied` : text);
const doubts = (cell) => [...(cell.check === "unchecked" ? ["unchecked"] : []), ...(cell.flags ?? [])];

// A chart's heading says all that its cells have in common, so that it can stand alone in a paper.
function describe(cells) {
  const first = cells[0];
  const shared = (value) => value(first) !== undefined && cells.every((cell) => spelled(value(cell)) === spelled(value(first)));
  const params = Object.keys(first.params).filter((name) => shared((cell) => cell.params[name]));
  const setting = (name) => `${name}=${spelled(first.params[name])}`;
  const title = [
    first.problem,
    ...params.filter((name) => first.axes.includes(name)).map(setting),
    shared((cell) => cell.batch_size) && `batch ${first.batch_size}`,
    shared((cell) => cell.precision) && first.precision,
  ];
  const subtitle = [
    shared((cell) => cell.device_name) && first.device_name,
    params.filter((name) => !first.axes.includes(name)).map(setting).join(" "),
  ];
  return { problem: first.problem, title: title.filter(Boolean).join(" · "), subtitle: subtitle.filter(Boolean).join(" · ") };
}
