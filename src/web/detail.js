// The panels of the chosen lock or, in the other modes, of the chosen reason.

const MOST_ACTIVITIES = 6;
const MOST_SITES = 3;
const LEAST_ACTIVITY_SHARE = 0.005;
// For each state of a holder, its name and the category whose colour it takes.
const HOLDER_STATES = {
  running: ["running", "cpu"],
  preempted: ["preempted", "preempted"],
  io: ["disk I/O", "io"],
  sleep: ["asleep", "sleep"],
  lock: ["waiting for a lock", "lock"],
  wakeup: ["wake-up delay", "network"],
  unknown: ["unknown", "idle"],
};

const EVIDENCE = {
  owner: ", seen as the lock's owner",
  "previous-winner": ", seen as they took the lock",
  waker: ", seen as they woke a waiter",
};

function panel(id, title, subtitle, ...content) {
  return html("section", { class: "panel", id },
    html("h3", {}, title, subtitle && html("span", { class: "faint" }, subtitle)), ...content);
}

function placeOf({ where, source }) {
  return `${where ?? "(no stack)"}${source ? ` (${source})` : ""}`;
}

function siteList(sites, whole) {
  const times = new Map();
  sites.forEach((site) => times.set(placeOf(site), (times.get(placeOf(site)) ?? 0) + site.time_ns));
  return html("ul", { class: "activities" }, [...times].sort((a, b) => b[1] - a[1]).slice(0, MOST_SITES)
    .filter(([, ns]) => ns >= LEAST_ACTIVITY_SHARE * whole).map(([place, ns]) => html("li", { title: place },
      html("span", { class: "number" }, formatShare(ns, whole)), html("span", { class: "code" }, place))));
}

function flamePanel(id, title, subtitle, data, ...below) {
  return panel(id, title, subtitle, new Flame(data, { label: title, hanging: true }).element, ...below);
}

// What a deadlock shows of a lock's holder, of whom a slice that ends later may know nothing.
function deadlockNote(report, lock, locks) {
  const threads = report.deadlocks.flatMap((deadlock) => deadlock.threads);
  const owner = threads.find((thread) => thread.waits_for === lock.id)?.held_by;
  const stuck = threads.find((thread) => thread.tid === owner);
  return owner && html("p", { id: "owner" }, `Held by thread ${owner}`, stuck &&
    `, which waits for ${locks.get(stuck.waits_for)?.name ?? "a lock"} in ${placeOf(stuck)}`, ".");
}

// They add up to the lock's wait.
function activitiesOf(lock, locks) {
  const merged = new Map();
  const add = (state, where, ns) => {
    const key = `${state} ${where}`;
    merged.set(key, { state, where, time_ns: (merged.get(key)?.time_ns ?? 0) + ns });
  };
  for (const { state, where, blocked_on: id, time_ns: ns } of lock.activities) {
    if (state === "unknown") continue;
    add(state in HOLDER_STATES ? state : "unknown",
      [locks.get(id)?.name, where].filter(Boolean).join(", in "), ns);
  }
  add("wakeup", "", lock.wakeup_ns);
  add("unknown", "", Math.max(lock.time_ns - sum([...merged.values()], (row) => row.time_ns), 0));
  return [...merged.values()].sort((a, b) => b.time_ns - a.time_ns);
}

function activityChart(report, lock, locks) {
  if (!lock.time_ns) return note("Nobody waited.");
  const rows = activitiesOf(lock, locks);
  const stateColor = (state) => report.colors[HOLDER_STATES[state][1]];
  const parts = Object.entries(HOLDER_STATES).map(([state, [name]]) => ({
    name, color: stateColor(state),
    time_ns: sum(rows.filter((row) => row.state === state), (row) => row.time_ns),
  }));
  const listed = rows.filter((row) => row.where && row.time_ns >= LEAST_ACTIVITY_SHARE * lock.time_ns);
  return [
    splitBar(parts.sort((a, b) => b.time_ns - a.time_ns)),
    html("ul", { class: "activities" }, listed.slice(0, MOST_ACTIVITIES).map((row) => html("li",
      { title: row.where },
      html("span", { class: "number" }, formatShare(row.time_ns, lock.time_ns)),
      html("span", {}, swatch(stateColor(row.state)), `${HOLDER_STATES[row.state][0]}: `,
        html("span", { class: "code" }, row.where))))),
  ];
}

function lockFacts(lock) {
  return [
    lock.type, lock.inferred && "inferred to be a lock",
    lock.file && `${lock.file}${lock.line ? `:${lock.line}` : ""}`,
    lock.pid && `pid ${lock.pid}`, lock.address,
    lock.p50_ns && `median wait ${formatTime(lock.p50_ns)}`,
    lock.failed && `${formatCount(lock.failed)} timed out or interrupted`,
    lock.in_progress && `${formatCount(lock.in_progress)} still waiting at the end`,
    lock.estimated && "estimated from samples",
  ].filter(Boolean).join(" \u00b7 ");
}

// `explain` is false where the top of the page already has the diagnosis.
function lockDetail(report, lock, locks, explain) {
  return [
    html("header", {},
      html("h2", {}, `#${lock.id} `, html("span", { class: "code" }, lock.name)),
      html("span", { class: "faint" }, lockFacts(lock)),
      lock.family && html("p", { id: "family" }, lock.family),
      explain && lock.diagnosis && html("p", {}, lock.diagnosis),
      explain && lock.gain_text && html("p", {}, lock.gain_text), deadlockNote(report, lock, locks)),
    html("div", { class: "panels" },
      flamePanel("waiters", "Waiters", "by the time they waited", lock.waiters,
        siteList(lock.waiter_sites, lock.time_ns)),
      flamePanel("holders", "Holders", `by the wait they caused${EVIDENCE[lock.evidence] ?? ""}`,
        lock.holders, siteList(lock.holder_sites, lock.time_ns))),
    html("div", { class: "panels" },
      panel("activity", "While it was held", "", activityChart(report, lock, locks)),
      panel("histogram", "Histogram", "", histogramChart(lock, colorOf(report, lock))),
      panel("trend", "Wait over time", "", trendChart(report, [lock], "waiting"))),
  ];
}

function reasonDetail(report, reason) {
  const parts = reason.id ? [reason] : report.reasons;
  return [
    html("header", {}, html("h2", {}, reason.name)),
    html("div", { class: "panels" }, flamePanel("stacks", "Stacks", "by time", reason.stacks)),
    html("div", { class: "panels" },
      panel("trend", "Over time", "", trendChart(report, parts, "in this state"))),
  ];
}
