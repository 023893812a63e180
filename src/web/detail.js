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
  unreleased: ["not released", "blocked"],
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

function siteList(sites, whole) {
  return shareList(mergeRows(sites, rowText).slice(0, MOST_SITES)
    .filter((site) => site.time_ns >= LEAST_ACTIVITY_SHARE * whole), whole);
}

function flamePanel(id, title, subtitle, data, ...below) {
  return panel(id, title, subtitle, new Flame(data, { label: title, hanging: true }).element, ...below);
}

// Blame that has no stack is the owner's too, as far as the hang goes.
function holderSites(lock, owner) {
  const placed = lock.holder_sites.filter((site) => site.where);
  const ns = unblamedOf(owner, lock, placed);
  if (!ns) return lock.holder_sites;
  const stackless = sum(lock.holder_sites, (site) => site.where ? 0 : site.time_ns);
  return [...placed, ownerRow(owner, ns), { time_ns: Math.max(stackless - ns, 0) }];
}

// The frame for waiting with no holder takes the owner's name, if the hang is most of it.
function holderFlame(lock, owner) {
  const { names, frames } = lock.holders;
  const at = names.indexOf("[unattributed]");
  const [, , ns] = frames.find(([, name]) => name === at) ?? [];
  if (!(unblamedOf(owner, lock, lock.holder_sites) >= 0.9 * ns)) return lock.holders;
  return { ...lock.holders, names: names.map((name, index) => index === at ? `[${owner.words}]` : name) };
}

// They add up to the lock's wait.
function activitiesOf(lock, locks, owner) {
  const rows = lock.activities.filter(({ state }) => state !== "unknown" && state in HOLDER_STATES)
    .map((row) => ({ ...row, awaited: locks.get(row.blocked_on)?.name }));
  const left = () => Math.max(lock.time_ns - sum(rows, (row) => row.time_ns), 0);
  const ownerNs = unblamedOf(owner, lock, rows);
  rows.push({ state: "wakeup", time_ns: lock.wakeup_ns });
  if (ownerNs) {
    rows.push({
      ...ownerRow(owner, Math.min(ownerNs, left())), awaited: owner.awaited,
      state: owner.place ? "lock" : "unreleased",
    });
  }
  rows.push({ state: "unknown", time_ns: left() });
  return mergeRows(rows.filter((row) => row.time_ns), activityText);
}

function activityText(row) {
  return `${HOLDER_STATES[row.state][0]}: ${row.awaited ? `${row.awaited}, in ` : ""}` +
    (row.where || row.words ? rowText(row) : "");
}

function activityChart(report, lock, rows) {
  if (!lock.time_ns) return note("Nobody waited.");
  const stateColor = (state) => report.colors[HOLDER_STATES[state][1]];
  const parts = Object.entries(HOLDER_STATES).map(([state, [name]]) => ({
    name, color: stateColor(state),
    time_ns: sum(rows.filter((row) => row.state === state), (row) => row.time_ns),
  }));
  const listed = rows.filter((row) => (row.where || row.words || row.awaited) &&
    row.time_ns >= LEAST_ACTIVITY_SHARE * lock.time_ns);
  return [
    splitBar(parts.sort((a, b) => b.time_ns - a.time_ns)),
    shareList(listed.slice(0, MOST_ACTIVITIES), lock.time_ns, (row) => html("span", { class: "activity" },
      html("span", { class: "place" },
        html("span", { class: "lead" }, swatch(stateColor(row.state)), `${HOLDER_STATES[row.state][0]}: `),
        row.awaited && [html("span", { class: "code" }, nameView(row.awaited)),
          html("span", { class: "lead" }, ", in ")]),
      rowView(row))),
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

// All that its row and its panel say in words, for the search.
function lockTexts(report, lock, locks) {
  const owner = ownerOf(report, lock, locks);
  return [
    `#${lock.id} ${lock.name}`, lock.name, lock.layer, lock.type, lock.address, lockFacts(lock), lock.family,
    lock.diagnosis, lock.gain_text, owner && `Held by ${owner.words}`,
    lock.waiters.names.slice(1), lock.holders.names.slice(1),
    [...lock.waiter_sites, ...lock.holder_sites].map(placeOf),
    activitiesOf(lock, locks, owner).map(activityText),
  ];
}

// `explain` is false where the top of the page already has the diagnosis. `onStep` may be missing.
function lockDetail(report, lock, locks, { explain, onStep }) {
  const owner = ownerOf(report, lock, locks);
  return [
    html("header", {},
      html("h2", {}, `#${lock.id} `, html("span", { class: "code" }, lock.name)),
      html("span", { class: "faint" }, `${lockFacts(lock)} \u00b7 over the whole trace`),
      lock.family && html("p", { id: "family" }, lock.family),
      explain && lock.diagnosis && html("p", {}, lock.diagnosis),
      explain && lock.gain_text && html("p", {}, lock.gain_text),
      owner && html("p", { id: "owner" }, `Held by ${owner.words}.`)),
    html("div", { class: "panels" },
      flamePanel("waiters", "Waiters", "by the time they waited", lock.waiters,
        siteList(lock.waiter_sites, lock.time_ns)),
      flamePanel("holders", "Holders", `by the wait they caused${EVIDENCE[lock.evidence] ?? ""}`,
        holderFlame(lock, owner), siteList(holderSites(lock, owner), lock.time_ns))),
    html("div", { class: "panels" },
      panel("activity", "While it was held", "", activityChart(report, lock, activitiesOf(lock, locks, owner))),
      panel("histogram", "Histogram", "", histogramChart(lock, colorOf(report, lock))),
      panel("trend", "Wait over time", "", trendChart(report, [lock], "waiting", { onChoose: onStep }))),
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
