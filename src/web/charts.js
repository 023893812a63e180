// Bars and columns. They are plain elements, so they follow the page's width.

const TICK_COUNT = 5;

function colorOf(report, item) {
  return report.colors[item.category] ?? report.colors.other;
}

function note(text) {
  return html("p", { class: "faint" }, text);
}

function meter(part, whole, color) {
  return html("span", { class: "meter" },
    html("span", { style: `width: ${whole ? 100 * part / whole : 0}%; background: ${color}` }));
}

// Parts have a name, a color and a time_ns.
function splitBar(parts) {
  const whole = sum(parts, (part) => part.time_ns);
  const present = parts.filter((part) => part.time_ns);
  return [
    html("div", { class: "split" }, present.map((part) => html("span", {
      style: `flex-grow: ${1000 * part.time_ns / whole}; background: ${part.color}`,
      title: `${part.name}: ${formatTime(part.time_ns)}`,
    }))),
    legend(present.map((part) => [part.name, part.color, formatShare(part.time_ns, whole)])),
  ];
}

// The least of 1, 2, 5, 10, 20... that is not below the value.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].find((step) => step * power >= value) * power;
}

function roundTime(ns) {
  return ns ? formatTime(ns).replace(".0 ", " ") : "0";
}

// Columns have a width, a text, and a height for each colour; ticks are [part of the width, text].
function columnChart({ columns, ticks, colors, caption, format, onChoose }) {
  const tallest = Math.max(...columns.map((column) => sum(column.heights)));
  const step = roundUp((tallest || 1) / 4);
  const top = Math.max(Math.ceil(tallest / step), 1) * step;
  const whole = sum(columns, (column) => column.width);
  const readout = html("div", { class: "readout faint", role: "status" }, caption);
  let current = -1;
  const point = (index) => {
    bars[current]?.classList.remove("current");
    bars[current = index]?.classList.add("current");
    readout.textContent = columns[index]?.text ?? caption;
  };
  const bars = columns.map((column, index) => html("div", {
    class: "column", style: `width: ${100 * column.width / whole}%`,
    onpointerenter: () => point(index), onclick: () => onChoose?.(index),
  }, column.heights.map((height, part) => height > 0 &&
    html("span", { style: `height: ${100 * height / top}%; background: ${colors[part]}` }))));
  const rules = Array.from({ length: Math.round(top / step) + 1 }, (_, index) => html("div",
    { class: "rule", style: `bottom: ${100 * index * step / top}%` },
    html("span", {}, format(index * step))));
  const onkeydown = ({ key }) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (key === "Enter" && current >= 0) onChoose?.(current);
    if (move) point(Math.max(0, Math.min(current + move, bars.length - 1)));
  };
  return [readout, html("div", {
    class: onChoose ? "plot clickable" : "plot", tabindex: 0, role: "application", "aria-label": caption, onkeydown,
    onpointerleave: () => point(-1), onblur: () => point(-1),
  }, rules, bars, ticks.map(([at, text]) =>
    html("span", { class: "tick", style: `left: ${100 * at}%` }, text)))];
}

// A column for each power of two.
function histogramChart(lock, color) {
  if (!lock.histogram.length) return note("No single wait was timed.");
  const counts = [];
  for (const [ns, count] of lock.histogram) {
    const power = Math.floor(Math.log2(Math.max(ns, 1)));
    counts[power] = (counts[power] ?? 0) + count;
  }
  const first = Math.max(counts.findIndex(Boolean) - 2, 0);
  const length = counts.length + 2 - first;
  const total = sum(counts);
  const columns = Array.from({ length }, (_, index) => {
    const [from, count] = [2 ** (first + index), counts[first + index] ?? 0];
    return {
      width: 1, heights: [count],
      text: `${formatTime(from)} to ${formatTime(2 * from)}: ${formatCount(count)} ` +
        `(${formatShare(count, total)})`,
    };
  });
  const ticks = Array.from({ length: 20 }, (_, power) => 10 ** power)
    .map((ns) => [(Math.log2(ns) - first) / length, roundTime(ns)])
    .filter(([at]) => at >= 0 && at <= 0.97)
    .filter((_, index, all) => all.length <= 6 || index % 2 === 0);
  return columnChart({
    columns, ticks, colors: [color], caption: "Waits, by their length",
    format: (count) => Number.isInteger(count) && count.toLocaleString("en-US", { notation: "compact" }),
  });
}

// The page has one clock: seconds from the start of the trace.
function formatClock(ns, digits = 3) {
  return `${(ns / 1e9).toFixed(digits)} s`;
}

// With as many digits as it takes to tell the two apart.
function formatSpan(from, to) {
  const digits = Math.max(Math.ceil(-Math.log10((to - from || 1e9) / 1e9)), 0) + 1;
  return `${formatClock(from, digits)} to ${formatClock(to, digits)}`;
}

// Time per time traced is the average number of threads.
function trendChart(report, items, doing, { colors, onChoose, remark } = {}) {
  const steps = report.steps_ns ?? [];
  if (steps.length < 2) return note("The trace is in one slice; trace for longer, or with a shorter -i.");
  const whole = sum(steps);
  let end = report.start_ns;
  const columns = steps.map((width, index) => {
    const times = items.map((item) => item.trend_ns[index]);
    const heights = times.map((ns) => width ? ns / width : 0);
    end += width;
    return {
      width, heights,
      text: `${formatSpan(end - width, end)}: ${formatTime(sum(times))}, ` +
        `${formatThreads(sum(heights))} ${doing}${remark?.(index) ?? ""}`,
    };
  });
  const gap = roundUp(whole / TICK_COUNT / 1.2);
  const ticks = [];
  for (let ns = Math.ceil(report.start_ns / gap) * gap; ns <= end; ns += gap) {
    ticks.push([(ns - report.start_ns) / whole, `${Number((ns / 1e9).toFixed(9))} s`]);
  }
  const known = sum(items, (item) => sum(item.trend_ns));
  const total = sum(items, (item) => item.time_ns);
  const lack = known < 0.99 * total ? ` (${formatShare(known, total)} of it is known)` : "";
  return columnChart({
    columns, ticks, onChoose, colors: colors ?? items.map((item) => colorOf(report, item)),
    caption: `Threads ${doing}, on average${lack}`,
    format: (count) => String(Number(count.toPrecision(3))),
  });
}
