// All locks over time, and the longest single waits. Each leads to its lock.

const LOCK_COLORS = ["#d9534f", "#3b7dd8", "#e0a030", "#3aa67a", "#9264c8"];

function overviewChart(report, choose) {
  const ranked = [...report.locks].sort((a, b) => b.time_ns - a.time_ns);
  const steps = report.steps_ns.map((_, step) => step);
  const peak = (lock) => Math.max(...lock.trend_ns);
  const shown = ranked.filter((lock) => lock.time_ns).sort((a, b) => peak(b) - peak(a))
    .slice(0, LOCK_COLORS.length).filter((lock, _, all) => peak(lock) >= peak(all[0]) / 100);
  const rest = ranked.filter((lock) => !shown.includes(lock));
  const others = {
    name: "other locks", time_ns: sum(rest, (lock) => lock.time_ns),
    trend_ns: steps.map((step) => sum(rest, (lock) => lock.trend_ns[step])),
  };
  const series = others.time_ns ? [...shown, others] : shown;
  const colors = series.map((lock, index) => lock === others ? report.colors.idle : LOCK_COLORS[index]);
  const hottest = (step) => ranked.reduce((a, b) => b.trend_ns[step] > a.trend_ns[step] ? b : a);
  return [
    trendChart(report, series, "waiting", {
      colors, onChoose: (step) => choose(hottest(step)),
      remark: (step) => hottest(step).trend_ns[step] ? `, most for ${hottest(step).name}` : "",
    }),
    legend(series.map((lock, index) => [cut(lock.name, 40), colors[index]])),
  ];
}

function timeOfDay(wait) {
  if (!wait.begin_unix_ms) return `+${formatTime(wait.begin_ns)}`;
  return new Date(wait.begin_unix_ms).toISOString().slice(11, 23);
}

function worstTable(report, locks, choose) {
  const holders = (wait) => wait.holders.filter((holder, index) => !index || holder.time_ns >= wait.time_ns / 20)
    .map((holder) => `${holder.time_ns ? formatShare(holder.time_ns, wait.time_ns) : "last"} ${placeOf(holder)}`)
    .join("; ") || "no long hold was seen";
  const cell = (text, style = "") => html("td", { class: style, title: text }, text);
  const rows = report.worst_waits.map((wait) => html("tr", {
    tabindex: 0, onclick: () => choose(locks.get(wait.lock)),
    onkeydown: ({ key }) => key === "Enter" && choose(locks.get(wait.lock)),
  }, cell(timeOfDay(wait)), cell(formatTime(wait.time_ns), "number"), cell(locks.get(wait.lock).name, "code place"),
  cell(placeOf(wait), "code place"), cell(holders(wait), "code place")));
  return html("div", { class: "scroller" }, html("table", {},
    html("thead", {}, html("tr", {}, ["From (UTC)", "Wait", "Lock", "Waiter", "Held meanwhile by"]
      .map((title) => html("th", { scope: "col", class: title === "Wait" ? "number" : "" }, title)))),
    html("tbody", {}, rows)));
}

function spikesCard(report, locks, choose) {
  const hasTrend = report.steps_ns?.length > 1 && report.locks.some((lock) => lock.time_ns);
  return (hasTrend || report.worst_waits.length) && html("section", { class: "card", id: "spikes" },
    html("div", { class: "panels" },
      hasTrend && panel("overview", "All locks over time", "click a spike for its lock", overviewChart(report, choose)),
      report.worst_waits.length && panel("worst", "Longest waits", "", worstTable(report, locks, choose))));
}
