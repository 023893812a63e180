// Makes elements, and numbers as people read them. Names only ever become text nodes.
"use strict";

function make(namespace, tag, attributes, children) {
  const element = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

function html(tag, attributes = {}, ...children) {
  return make("http://www.w3.org/1999/xhtml", tag, attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return make("http://www.w3.org/2000/svg", tag, attributes, children);
}

function swatch(color) {
  return html("span", { class: "swatch", style: `background: ${color}` });
}

function legend(keys) {
  return html("div", { class: "legend" }, keys.map(([label, color, share]) =>
    html("span", {}, swatch(color), share ? `${label} ${share}` : label)));
}

function formatTime(ns) {
  const units = ["ns", "us", "ms", "s"];
  let unit = 0;
  for (; ns >= 999.5 && unit < units.length - 1; unit++) ns /= 1000;
  return `${ns.toFixed(unit && ns < 99.95 ? 1 : 0)} ${units[unit]}`;
}

function formatCount(count) {
  const digits = Number.isInteger(count) ? {} : { maximumSignificantDigits: 10 };
  return count.toLocaleString("en-US", digits);
}

function formatThreads(average) {
  const count = Number(average.toPrecision(2));
  return `${count} thread${count === 1 ? "" : "s"}`;
}

// A name's end says more than its start, which may be only namespaces.
function cut(text, length) {
  const letters = [...text];
  return letters.length > length ? `\u2026${letters.slice(1 - Math.max(length, 2)).join("")}` : text;
}

function formatShare(part, whole) {
  const percent = whole ? 100 * part / whole : 0;
  if (part && percent <= 0.5) return "<1%";
  return part < whole && percent >= 99.5 ? ">99%" : `${percent.toFixed(0)}%`;
}

function sum(items, measure = (item) => item) {
  return items.reduce((total, item) => total + measure(item), 0);
}

// Part of a name, in any case; or a regular expression between slashes. Spaces around it do not count.
function matcher(typed) {
  const query = typed.trim();
  if (/^\/.+\/$/.test(query)) {
    try {
      const pattern = new RegExp(query.slice(1, -1));
      return (name) => pattern.test(name);
    } catch {
      // It is still being typed, or is a path.
    }
  }
  return (name) => name.toLowerCase().includes(query.toLowerCase());
}

// The slash key goes to the search box nearest to the focus.
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  (event.target.closest(".flame") ?? document).querySelector("input")?.focus();
});
