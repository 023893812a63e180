// A flame graph that zooms and searches. Its data comes from src/output/html/flame.c.

const ROW_HEIGHT = 19;
const NARROWEST_PX = 0.5;
const NARROWEST_LABEL_PX = 24;
const LETTER_PX = 7;
const LEAST_STATUS_LETTERS = 24;

function readFrames(data) {
  const path = [];
  return data.frames.map(([depth, name, value, before, color, kind, code]) => {
    const parent = path[depth - 1];
    const previous = parent?.children.at(-1);
    const frame = {
      depth, value, before, color, parent, children: [], width: value + before,
      name: data.names[name], kind: data.kinds[kind], code: data.kinds[code],
      offset: previous ? previous.offset + previous.width : parent?.offset ?? 0,
    };
    parent?.children.push(frame);
    return (path[depth] = frame);
  });
}

function isPale({ kind, code }) {
  return code !== kind && (code === "kernel" || code === "system library");
}

// The style cuts off what is too long, so a qualified name first gives up its scopes.
function label(name, widthPx) {
  const length = Math.floor((widthPx - 8) / LETTER_PX);
  return name.includes("::") ? cut(name, length) : name;
}

class Flame {
  // With `hanging`, the root is on top.
  constructor(data, { label, hanging = false }) {
    Object.assign(this, { data, hanging, frames: readFrames(data), rows: 0, boxes: new Map() });
    this.root = this.zoomed = this.current = this.frames[0];
    this.input = html("input", {
      type: "search", placeholder: "Search functions", "aria-label": `Search ${label}`,
      title: "Part of a name, or /a regular expression/; Enter goes to a match", oninput: () => this.search(),
      onkeydown: ({ key }) => key === "Enter" && this.goToMatch(),
    });
    this.matched = html("span", { class: "matched", role: "status" });
    this.reset = html("button", { class: "unused", onclick: () => this.zoom(this.root) }, "Reset zoom");
    this.area = html("div", {
      class: "frames", tabindex: 0, role: "application", "aria-label": label,
      onclick: (event) => event.target.frame && this.zoom(event.target.frame),
      onpointermove: (event) => this.showTip(event),
      onpointerleave: () => (this.tip.hidden = true),
      onkeydown: (event) => this.press(event),
    });
    this.status = html("div", { class: "flame-status faint", role: "status" }, this.hint());
    this.tip = html("div", { class: "tip", hidden: "" });
    this.element = html("div", { class: "flame" },
      html("div", { class: "spread" }, legend(data.legend),
        html("div", { class: "flame-tools" }, this.reset, this.input)),
      html("div", { class: "flame-view" }, this.area),
      html("div", { class: "flame-foot" }, this.status, this.matched), this.tip);
    this.element.flame = this;
    // Drawing changes the height, which an observer must not do while it is being told.
    new ResizeObserver(() => requestAnimationFrame(() => {
      if (this.area.clientWidth !== this.widthPx) this.draw();
    })).observe(this.area);
  }

  hint() {
    if (!this.root.width) return "There is nothing to draw.";
    const omitted = `The ${formatCount(this.data.omitted)} narrowest frames are left out, ` +
      "of searches too; their callers count them. ";
    return `${this.data.omitted ? omitted : ""}Click to zoom, or use the arrows, Enter and Esc.`;
  }

  amount(value) {
    const { unit_ns: unitNs, suffix } = this.data;
    return (unitNs ? formatTime(value * unitNs) : formatCount(value)) + suffix;
  }

  describe(frame) {
    const { before, value } = frame;
    if (this.data.comparison) {
      const percent = `${value > before ? "+" : ""}${(100 * (value / before - 1)).toFixed(1)}%`;
      const change = !before ? "new" : !value ? "gone" : percent;
      return `${this.amount(before)} \u2192 ${this.amount(value)} (${change})`;
    }
    const share = (whole) => `${(100 * value / whole.value).toFixed(2)}%`;
    const inZoom = this.zoomed !== this.root && frame.depth > this.zoomed.depth;
    return [
      this.amount(value), `${share(this.root)} of all`,
      inZoom && `${share(this.zoomed)} of the zoom`,
      frame.parent && frame.kind, isPale(frame) && frame.code,
    ].filter(Boolean).join(" \u00b7 ");
  }

  // Each is [frame, left, width], as parts of the whole width.
  visible() {
    const { zoomed } = this;
    const shown = [];
    for (let frame = zoomed.parent; frame; frame = frame.parent) shown.push([frame, 0, 1]);
    for (const pending = [zoomed]; zoomed.width && pending.length;) {
      const frame = pending.pop();
      const width = frame.width / zoomed.width;
      if (width * this.widthPx < NARROWEST_PX) continue;
      shown.push([frame, (frame.offset - zoomed.offset) / zoomed.width, width]);
      frame.children.forEach((child) => pending.push(child));
    }
    return shown;
  }

  box(frame, left, width) {
    const widthPx = width * this.widthPx;
    const box = html("div", {
      class: "frame",
      style: `left: ${100 * left}%; width: ${100 * width}%; background: ${frame.color}; ` +
        `${this.hanging ? "top" : "bottom"}: ${frame.depth * ROW_HEIGHT}px`,
    }, widthPx >= NARROWEST_LABEL_PX && label(frame.name, widthPx));
    box.classList.toggle("thin", widthPx < 3);
    box.classList.toggle("lock", frame.code === "lock");
    box.classList.toggle("caller", frame.depth < this.zoomed.depth);
    box.classList.toggle("match", Boolean(frame.matches));
    box.classList.toggle("current", frame === this.current);
    box.frame = frame;
    return box;
  }

  draw() {
    this.widthPx = this.area.clientWidth;
    this.boxes.clear();
    const fragment = document.createDocumentFragment();
    for (const [frame, left, width] of this.visible()) {
      this.boxes.set(frame, fragment.appendChild(this.box(frame, left, width)));
      // It never shrinks, so that the page stays still under the pointer.
      this.rows = Math.max(this.rows, frame.depth + 1);
    }
    this.area.style.height = `${this.rows * ROW_HEIGHT}px`;
    this.area.replaceChildren(fragment);
  }

  zoom(frame) {
    if (frame === this.root && document.activeElement === this.reset) {
      this.area.focus({ preventScroll: true });
    }
    this.zoomed = this.current = frame;
    this.reset.classList.toggle("unused", frame === this.root);
    this.tip.hidden = true;
    this.draw();
    this.moveTo(frame);
    this.boxes.get(frame)?.scrollIntoView({ block: "nearest" });
  }

  // Time under two matching frames counts once.
  search() {
    const query = this.input.value.trim();
    const matches = matcher(query);
    const total = { value: 0, before: 0 };
    for (const frame of this.frames) {
      frame.matches = query && frame.parent && matches(frame.name);
      frame.counted = frame.matches || frame.parent?.counted;
      if (frame.matches && !frame.parent.counted) {
        total.value += frame.value;
        total.before += frame.before;
      }
    }
    const found = this.data.comparison ? this.describe(total)
      : `${(100 * total.value / this.root.value).toFixed(1)}% matched: ${this.amount(total.value)}`;
    this.matched.textContent = !query ? "" : total.value + total.before ? found : "no match";
    this.area.classList.toggle("searching", Boolean(query));
    this.draw();
  }

  // The widest first, and the next each time.
  goToMatch() {
    const matches = this.frames.filter((frame) => frame.matches).sort((a, b) => b.width - a.width);
    if (matches.length) this.zoom(matches[(matches.indexOf(this.zoomed) + 1) % matches.length]);
  }

  showTip(event) {
    const { frame } = event.target;
    this.tip.hidden = !frame;
    if (!frame) return;
    this.tip.replaceChildren(html("div", { class: "code" }, frame.name), this.describe(frame));
    const bounds = this.element.getBoundingClientRect();
    const height = this.tip.offsetHeight;
    const left = Math.min(event.clientX - bounds.left + 12, bounds.width - this.tip.offsetWidth);
    const top = event.clientY > height + 12 ? event.clientY - height - 12 : event.clientY + 20;
    this.tip.style.left = `${Math.max(left, 0)}px`;
    this.tip.style.top = `${top - bounds.top}px`;
  }

  moveTo(frame) {
    this.boxes.get(this.current)?.classList.remove("current");
    this.boxes.get(frame)?.classList.add("current");
    this.current = frame;
    if (!this.root.width) return;
    const figures = `: ${this.describe(frame)}`;
    const room = Math.floor(this.status.clientWidth / LETTER_PX) - figures.length;
    this.status.textContent = cut(frame.name, Math.max(room, LEAST_STATUS_LETTERS)) + figures;
  }

  neighbour(key) {
    const { current } = this;
    const row = (depth) => [...this.boxes.keys()].filter((frame) => frame.depth === depth)
      .sort((a, b) => a.offset - b.offset);
    if (key === "ArrowLeft" || key === "ArrowRight") {
      const frames = row(current.depth);
      return frames[frames.indexOf(current) + (key === "ArrowLeft" ? -1 : 1)];
    }
    if ((key === "ArrowUp") === this.hanging) return current.parent;
    return row(current.depth + 1).filter((frame) => frame.parent === current)
      .sort((a, b) => b.width - a.width)[0];
  }

  press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter" || event.key === " ") this.zoom(this.current);
    else if (event.key === "Escape") this.zoom(this.root);
    else if (event.key.startsWith("Arrow")) this.moveTo(this.neighbour(event.key) ?? this.current);
    else return;
    event.preventDefault();
    this.boxes.get(this.current)?.scrollIntoView({ block: "nearest" });
  }
}
