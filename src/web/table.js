// A table to sort, to search and to choose a row from.

// Rows are added this many at a time, as the table is scrolled.
const BATCH_ROWS = 200;

class Table {
  // A column has a title, a `key` to sort by, a `show` function and perhaps a `style`.
  // `describe` gives the texts that a search looks in.
  constructor({ columns, items, noun, describe, onChoose }) {
    Object.assign(this, { columns, items, noun, describe, onChoose, sorted: columns[0], sign: 1 });
    this.texts = new Map();
    this.input = html("input", {
      type: "search", placeholder: `Search ${noun}`, "aria-label": `Search ${noun}`,
      oninput: () => this.draw(),
    });
    this.heads = columns.map((column) => html("th", { class: column.style ?? "", scope: "col" },
      html("button", { onclick: () => this.sortBy(column) }, column.title)));
    this.body = html("tbody", { onkeydown: (event) => this.press(event) });
    this.status = html("span", { class: "faint", role: "status" });
    this.element = html("div", { class: "scroller", onscroll: () => this.extendNearEnd() },
      html("table", { role: "grid", "aria-label": noun },
        html("thead", {}, html("tr", {}, this.heads)), this.body));
  }

  // Words go from A, and figures from the largest.
  sortBy(column) {
    const isFigure = column.key !== "id" && column.style?.includes("number");
    this.sign = column === this.sorted ? -this.sign : isFigure ? -1 : 1;
    this.sorted = column;
    this.draw();
  }

  // What is unknown comes last, in either direction.
  compare(left, right) {
    const [a, b] = [left[this.sorted.key], right[this.sorted.key]];
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return this.sign * (typeof a === "string" ? a.localeCompare(b, "en") : a - b);
  }

  textsOf(item) {
    if (!this.texts.has(item)) this.texts.set(item, this.describe(item).flat().filter(Boolean));
    return this.texts.get(item);
  }

  draw() {
    const matches = matcher(this.input.value);
    const isSearching = Boolean(this.input.value.trim());
    // Until another order is asked for, rows that match by their own name come first.
    const byName = (item) => isSearching && this.sorted === this.columns[0] && matches(item.name);
    this.shown = this.items.filter((item) => !isSearching || this.textsOf(item).some(matches))
      .sort((a, b) => byName(b) - byName(a) || this.compare(a, b));
    this.body.replaceChildren();
    this.element.scrollTop = 0;
    this.extendTo(BATCH_ROWS);
    this.status.textContent = `${formatCount(this.shown.length)} of ${formatCount(this.items.length)}`;
    this.heads.forEach((head, index) => head.setAttribute("aria-sort",
      this.columns[index] !== this.sorted ? "none" : this.sign > 0 ? "ascending" : "descending"));
  }

  extendTo(count) {
    this.shown.slice(this.body.rows.length, count).forEach((item) => this.body.append(
      html("tr", { onclick: () => this.onChoose(item) }, this.columns.map((column) =>
        html("td", { class: column.style ?? "" }, column.show(item))))));
    this.mark(this.chosen);
  }

  extendNearEnd() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    if (scrollTop + 2 * clientHeight >= scrollHeight) this.extendTo(this.body.rows.length + BATCH_ROWS);
  }

  // Only one row is a stop for the Tab key.
  mark(item) {
    this.chosen = item;
    const at = this.shown.indexOf(item);
    const stop = at in this.body.rows ? at : 0;
    [...this.body.rows].forEach((row, index) => {
      row.setAttribute("aria-selected", this.shown[index] === item);
      row.tabIndex = index === stop ? 0 : -1;
    });
  }

  // Scrolls the table, and not the page, to a row.
  reveal(item) {
    const at = this.shown.indexOf(item);
    if (at < 0) return;
    this.extendTo(at + 1);
    const [row, view] = [this.body.rows[at], this.element].map((part) => part.getBoundingClientRect());
    const top = view.top + this.heads[0].offsetHeight;
    this.element.scrollTop += Math.min(row.top - top, Math.max(row.bottom - view.top - this.element.clientHeight, 0));
  }

  press(event) {
    const at = event.target.sectionRowIndex;
    const to = {
      ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: this.shown.length - 1, Enter: at, " ": at,
    }[event.key];
    if (!this.shown[to]) return;
    event.preventDefault();
    this.extendTo(to + 1);
    this.onChoose(this.shown[to]);
    this.body.rows[to].focus();
  }
}
