// Names and places on one line. What does not fit gives up its start; the title has all of it.

function placeOf({ where, source }) {
  return `${where ?? "(no stack)"}${source ? ` (${source})` : ""}`;
}

// The style cuts on the left by running right to left, which the inner element undoes for the text.
function nameView(name) {
  return html("span", { class: "end", title: name }, html("bdi", { dir: "ltr" }, name));
}

// The outer callers go first, then the start of the function's name. The source line stays.
function placeView(place, ...before) {
  const [inner, ...outer] = (place.where ?? "(no stack)").split(" < ");
  const part = (text) => html("span", { class: "end" }, html("bdi", { dir: "ltr" }, text));
  return html("span", { class: "place", title: placeOf(place) }, before,
    html("span", { class: "callers code" }, part(inner), outer.map((name) => part(` < ${name}`))),
    place.source && html("span", { class: "source code" }, part(` (${place.source})`)));
}

// Rows with the same text become one, and the largest comes first.
function mergeRows(rows, textOf) {
  const merged = new Map();
  for (const row of rows) {
    merged.set(textOf(row), { ...row, time_ns: row.time_ns + (merged.get(textOf(row))?.time_ns ?? 0) });
  }
  return [...merged.values()].sort((a, b) => b.time_ns - a.time_ns);
}

// A row has a place, or `words` that stand for one.
function rowText(row) {
  return row.words ?? placeOf(row);
}

function rowView(row, ...before) {
  return !row.words ? placeView(row, ...before)
    : html("span", { class: "place", title: row.words }, before, html("span", { class: "words" }, row.words));
}

function shareList(rows, whole, view = (row) => rowView(row)) {
  return html("ul", { class: "activities" }, rows.map((row) => html("li", {},
    html("span", { class: "number" }, formatShare(row.time_ns, whole)), view(row))));
}
