// All locks over time, one step of that as a moment, and the longest single waits.

const LOCK_COLORS = ["#d9534f", "#3b7dd8", "#e0a030", "#3aa67a", "#9264c8"];
const MOST_MOMENT_HOLDERS = 4;
const MOST_OTHER_LOCKS = 4;
const LEAST_MOMENT_SHARE = 0.02;

function locksAt(report, step) {
  return report.locks.filter((lock) => lock.trend_ns[step]).sort((a, b) => b.trend_ns[step] - a.trend_ns[step]);
}

function overviewChart(report, onMoment) {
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
      colors, onChoose: (step) => onMoment(hottest(step), step),
      remark: (step) => hottest(step).trend_ns[step] ? `, most for ${cut(hottest(step).name, 60)}` : "",
    }),
    legend(series.map((lock, index) => [cut(lock.name, 40), colors[index]])),
  ];
}

function formatUtc(unixMs) {
  return unixMs ? `${new Date(unixMs).toISOString().slice(0, 23).replace("T", " ")} UTC` : "";
}

function holdersOfWait(report, locks, wait) {
  const owner = ownerDuring(ownerOf(report, locks.get(wait.lock), locks), wait);
  const unblamed = wait.time_ns - sum(wait.holders, (holder) => holder.time_ns);
  const seen = wait.holders.map((holder) => holder.where || !holder.tid ? holder
    : { ...holder, words: owner?.tid === holder.tid ? owner.words : `thread ${holder.tid}` });
  const rows = owner && unblamed > wait.time_ns / 2 ? [ownerRow(owner, unblamed), ...seen] : seen;
  return rows.filter((holder, index) => !index || holder.time_ns >= wait.time_ns / 20);
}

// Without `onChoose`, the waits are of one lock, and it has no column.
function waitTable(report, locks, waits, onChoose) {
  const holderView = (wait, holder) => rowView(holder, html("span", { class: "lead code" },
    `${holder.time_ns ? formatShare(holder.time_ns, wait.time_ns) : "last"} `));
  const row = (wait) => {
    const lock = locks.get(wait.lock);
    const holders = holdersOfWait(report, locks, wait).map((holder) => holderView(wait, holder));
    const link = onChoose ? {
      tabindex: 0, onclick: () => onChoose(lock), onkeydown: ({ key }) => key === "Enter" && onChoose(lock),
    } : {};
    return html("tr", link,
      html("td", { class: "number", title: formatUtc(wait.unix_ms) }, formatClock(wait.chart_ns)),
      html("td", { class: "number" }, formatTime(wait.time_ns)),
      onChoose && html("td", { class: "code wide lock" }, nameView(lock.name)),
      html("td", { class: "wide" }, placeView(wait)),
      html("td", { class: "wide" }, holders.length ? holders : "no long hold was seen"));
  };
  const titles = ["From", "Wait", onChoose && "Lock", "Waiter", "Held meanwhile by"].filter(Boolean);
  return html("div", { class: "scroller waits" }, html("table", {},
    html("thead", {}, html("tr", {}, titles.map((title, index) =>
      html("th", { scope: "col", class: index < 2 ? "number" : "" }, title)))),
    html("tbody", {}, waits.map(row))));
}

// Blame and waiting are booked apart, so the blame is scaled down if it is the larger.
function momentHolders(report, locks, lock, step) {
  const wait = lock.trend_ns[step];
  const { holders, waits } = report.moments[step];
  const owner = ownerOf(report, lock, locks);
  const hasHung = waits.some((one) => one.lock === lock.id && ownerDuring(owner, one));
  const rows = holders.filter((row) => row.lock === lock.id && (row.where || row.is_wakeup || !hasHung))
    .map((row) => row.is_wakeup ? { ...row, words: HOLDER_STATES.wakeup[0] } : row);
  const blamed = sum(rows, (row) => row.time_ns);
  const rest = wait - blamed;
  if (rest > 0) rows.push(hasHung ? ownerRow(owner, rest) : { words: "not known", time_ns: rest });
  const whole = Math.max(blamed, wait);
  return shareList(mergeRows(rows, rowText).slice(0, MOST_MOMENT_HOLDERS)
    .filter((row, index) => !index || row.time_ns >= LEAST_MOMENT_SHARE * whole), whole);
}

// One lock in one step. `onMoment` goes to another lock or, with no step, closes it.
function momentDetail(report, locks, lock, step, { onMoment, jump }) {
  const end = report.start_ns + sum(report.steps_ns.slice(0, step + 1));
  const span = formatSpan(end - report.steps_ns[step], end);
  const close = html("button", { onclick: () => onMoment(lock) }, "Close");
  const waited = locksAt(report, step);
  const all = sum(waited, (other) => other.trend_ns[step]);
  const others = waited.filter((other) => other !== lock && other.trend_ns[step] >= LEAST_MOMENT_SHARE * all)
    .slice(0, MOST_OTHER_LOCKS).map((other) => html("button", { onclick: () => onMoment(other, step) },
      `${cut(other.name, 30)} ${formatShare(other.trend_ns[step], all)}`));
  const ns = lock.trend_ns[step];
  const waits = report.moments[step].waits.filter((wait) => wait.lock === lock.id);
  const header = html("header", { class: "spread" },
    html("h3", {}, `${span}: `, ns ? [formatTime(ns), " of waiting for "] : "no waiting for ",
      html("span", { class: "code" }, all ? lock.name : "any lock"),
      html("span", { class: "faint" }, formatUtc(report.moments[step].unix_ms))),
    html("div", { class: "others" }, others.length && [html("span", { class: "faint" }, "Also then"), others],
      ns && html("button", { onclick: () => jump(lock) }, "Its whole trace"), close));
  return !ns ? [header] : [header, html("div", { class: "panels" },
    panel("moment-holders", "Holders then", "by the wait they caused", momentHolders(report, locks, lock, step)),
    panel("moment-waits", "Longest waits then", "",
      waits.length ? waitTable(report, locks, waits) : note("No single wait was long enough to be kept.")))];
}

function hasMoments(report) {
  return report.mode === "locks" && !report.is_final && report.steps_ns?.length > 1 &&
    report.locks.some((lock) => lock.time_ns);
}

// `moment` is the element that shows the chosen step.
function spikesCard(report, locks, moment, { onMoment, jump }) {
  return (hasMoments(report) || report.worst_waits.length) && html("section", { class: "card", id: "spikes" },
    hasMoments(report) && [panel("overview", "All locks over time", "click a spike for its holders and waits",
      overviewChart(report, onMoment)), moment],
    report.worst_waits.length && panel("worst", "Longest waits", "of the whole trace",
      waitTable(report, locks, report.worst_waits, jump)));
}
