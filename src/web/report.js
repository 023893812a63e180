// Puts the page together. Its data comes from src/output/html/html.c.

const report = JSON.parse(document.getElementById("data").textContent);
const ofLocks = report.mode === "locks";
const locks = new Map([report.locks, report.blocked, report.idle_waits, report.related].flat()
  .map((lock) => [lock.id, lock]));
const isBlocked = report.verdict_kind === "blocked";
const MOST_STUCK = 3;
const MODE_WORDS = {
  locks: "waiting for locks", offcpu: "off the CPU", oncpu: "on the CPU", wall: "of wall-clock time",
};

function figure(title, key, format) {
  const show = (item) => key in item ? format(item[key]) : "\u2013";
  return { title, key, show, style: "number" };
}

function columns() {
  const ranked = new Set(report.locks);
  const hasShare = (item) => !ofLocks || ranked.has(item);
  const total = [{
    title: ofLocks ? "Wait" : "Time", key: "time_ns", style: "number",
    show: (item) => (item.estimated ? "~" : "") + formatTime(item.time_ns),
  }, {
    title: "Share", key: "time_ns", style: "number share",
    show: (item) => !hasShare(item) ? html("span", { class: "faint" }, "not ranked") : [
      meter(item.time_ns, report.time_ns, colorOf(report, item)), formatShare(item.time_ns, report.time_ns)],
  }];
  const name = (item) => html("span", { class: "place" }, swatch(colorOf(report, item)), nameView(item.name));
  const rank = { title: "#", key: "id", style: "number rank", show: (item) => String(item.id || "") };
  const words = (title, key) => ({ title, key, show: (item) => item[key] });
  if (!ofLocks) {
    return [rank, { title: "Reason", key: "name", style: "name", show: name }, ...total,
      figure("Run queue", "runqueue_ns", formatTime),
      figure("Count", "count", formatCount)];
  }
  return [rank, { title: "Lock", key: "name", style: "name code", show: name }, ...total,
    figure("Contended", "count", formatCount), figure("Avg", "avg_ns", formatTime),
    figure("p99", "p99_ns", formatTime), figure("Max", "max_ns", formatTime),
    { title: "Gain", key: "gain_percent", style: "number", show: (item) => item.gain ?? "\u2013" },
    words("Layer", "layer"),
    { ...words("Type", "type"), show: (item) => item.type + (item.inferred ? "?" : "") }];
}

function allReasons() {
  const add = (measure) => sum(report.reasons, measure);
  return {
    id: 0, name: "All reasons", category: "idle", stacks: report.stacks, time_ns: report.time_ns,
    runqueue_ns: add((reason) => reason.runqueue_ns), count: add((reason) => reason.count),
  };
}

function masthead() {
  const began = new Date(report.epoch_ms).toISOString().slice(0, 16).replace("T", " ");
  const facts = [
    formatTime(report.duration_ns),
    report.thread_count && `${formatCount(report.thread_count)} thread${report.thread_count > 1 ? "s" : ""}`,
    report.epoch_ms && `${began} UTC`,
  ];
  return html("header", { class: "spread masthead" },
    html("h1", {}, html("span", { class: "faint" }, "lockprof "), report.target),
    html("span", { class: "faint" }, facts.filter(Boolean).join(" \u00b7 ")));
}

function deadlockVerdict({ kind, threads }) {
  if (kind === "held-at-fork") return "Deadlock: another thread held a lock at the fork";
  if (kind !== "cycle") return "Deadlock: a thread exited without releasing a lock";
  return threads.length === 1 ? "Deadlock: a thread waits for a lock that it holds"
    : `Deadlock: ${threads.length} threads wait for one another in a cycle`;
}

// The program's function with the most time of its own or in the system code that it calls.
function mainCaller(stacks) {
  const times = new Map();
  for (const frame of readFrames(stacks).slice(1)) {
    if (frame.name === "--" || frame.parent.woken) {
      frame.woken = true;
      continue;
    }
    const isOwn = frame.code === "user code";
    const caller = frame.parent.caller;
    frame.caller = isOwn ? frame.name : caller;
    if (isOwn) times.set(frame.name, (times.get(frame.name) ?? 0) + frame.value);
    if (isOwn && caller) times.set(caller, times.get(caller) - frame.value);
  }
  return [...times].sort((a, b) => b[1] - a[1])[0] ?? [];
}

// The diagnosis is of the lock with the most waiting, whatever the table is ranked by.
function verdict(worst) {
  if (!worst && report.filtered_ns) return html("h2", {}, "Nothing passes the filters");
  const next = report.next && html("p", {}, "Next: ", html("span", { class: "code", id: "next" }, report.next));
  if (ofLocks && (!worst || report.is_final || isBlocked)) return [html("h2", {}, report.verdict), next];
  if (!worst) return html("h2", {}, "No time was seen");
  const share = formatShare(worst.time_ns, report.time_ns);
  if (!ofLocks) {
    const [name, ns] = mainCaller(worst.stacks);
    const idle = report.reasons.find((reason) => reason.category === "idle");
    return [
      html("h2", {}, `${share} of the time: ${worst.name}`),
      name && html("p", {}, `${formatShare(ns, worst.time_ns)} of that is in `,
        html("span", { class: "code" }, name), "."),
      idle?.time_ns > worst.time_ns && html("p", { class: "faint" },
        `Idle waits, such as for work or for a thread to end, have ${formatShare(idle.time_ns, report.time_ns)}.`),
    ];
  }
  return [
    html("h2", {}, report.verdict),
    html("p", { id: "cause" }, html("span", { class: "code" }, worst.name), ` has ${share} of the waiting. `,
      worst.diagnosis ?? "No one cause stands out; its waiters and holders are below."),
    worst.gain_text && html("p", { id: "gain" }, worst.gain_text), next,
  ];
}

function summary(worst) {
  const parts = (ofLocks ? report.layers : report.reasons)
    .map((part) => ({ ...part, color: colorOf(report, part) }));
  const threads = report.time_ns / report.duration_ns || 0;
  const threadTime = report.thread_time.map((part) => ({ ...part, color: colorOf(report, part) }));
  return html("section", { class: "card summary", id: "diagnosis" },
    html("div", { class: "verdict" }, verdict(worst),
      report.untraced && html("p", { id: "untraced" }, html("strong", {}, report.untraced))),
    html("div", { class: "total" },
      html("strong", {}, formatTime(report.time_ns)), ` ${MODE_WORDS[report.mode]}`,
      threads >= 0.01 && html("span", { class: "faint" }, `, ${formatThreads(threads)} on average`),
      report.time_ns && splitBar(parts),
      threadTime.length && html("div", { id: "thread-time" }, "Thread time", splitBar(threadTime))));
}

function causeCard() {
  return report.cause && html("section", { class: "card", id: "path" },
    html("h2", {}, report.cause), causePath(report.path));
}

// One thread for each place, of the first few locks.
function stuckCards() {
  return [...locks.values()].map((lock) => [lock, report.stalls.filter((thread) => thread.waits_for === lock.id)])
    .filter(([, threads]) => threads.length).slice(0, MOST_STUCK).map(([lock, threads]) => {
      const places = [...new Map(threads.map((thread) => [thread.where, thread])).values()];
      return html("section", { class: "card alarm" },
        html("h2", {}, `Stuck: ${lock.name} has had waiters, and no release, for ${formatTime(lock.stuck_ns)}`),
        deadlockGraph({ kind: "stuck", threads: places.slice(0, MOST_STUCK) }, locks, jump));
    });
}

function waitForCards() {
  const chains = chainGraphs(report, locks, jump);
  return [
    report.deadlocks.map((deadlock) => html("section", { class: "card alarm" },
      html("h2", {}, deadlockVerdict(deadlock)), deadlockGraph(deadlock, locks, jump))),
    chains.length && html("section", { class: "card", id: "chains" },
      html("h3", {}, "Chains", html("span", { class: "faint" }, "holders that wait for another lock")),
      chains),
  ];
}

function caveats() {
  // Some spinning is never seen, which matters only where much of it was.
  const blind = report.layers.filter(({ name, coverage, time_ns: ns }) => ofLocks && coverage !== "full" &&
    (coverage === "none" || name !== "spinlock" || ns > report.time_ns / 20));
  const unlisted = report.time_ns - sum(report.locks, (lock) => lock.time_ns);
  const lines = [
    ...report.warnings,
    ...blind.map(({ name, coverage }) =>
      `Waits in the layer ${name} are ${coverage === "none" ? "not" : "only partly"} visible.`),
    report.filtered_ns && `Filters left out ${formatTime(report.filtered_ns)}.`,
    report.locks.length < report.lock_count &&
      `The first ${formatCount(report.locks.length)} of ${formatCount(report.lock_count)} locks are listed; ` +
      `the rest have ${formatTime(unlisted)} in all. -n lists more.`,
    report.idle_ns && `Not ranked: ${formatTime(report.idle_ns)} of idle waits, such as for work.`,
    report.locks.some((lock) => lock.estimated) && "~ before a wait marks an estimate from samples.",
    report.locks.some((lock) => lock.inferred) &&
      "? marks a lock inferred from how threads wait for it, not known by name.",
    !ofLocks && report.mode !== "offcpu" && "Time on the CPU is estimated from samples.",
  ];
  return html("ul", { class: "caveats faint" }, lines.filter(Boolean).map((line) => html("li", {}, line)));
}

// `step` is the moment to show too, if any.
function show(item, step) {
  const onStep = hasMoments(report) && report.locks.includes(item) ? (at) => chooseMoment(item, at) : undefined;
  table.mark(item);
  table.reveal(item);
  detail.replaceChildren(...!ofLocks ? reasonDetail(report, item)
    : lockDetail(report, item, locks, { explain: item !== worst || report.is_final, onStep }));
  // Until its graphs are drawn the page is too short, and a scroll would stop early.
  detail.querySelectorAll(".flame").forEach((element) => element.flame.draw());
  moment.hidden = !onStep || !(step in report.steps_ns);
  moment.replaceChildren(...moment.hidden ? [] : momentDetail(report, locks, item, step, links));
  document.querySelectorAll("#overview .column")
    .forEach((column, index) => column.classList.toggle("chosen", !moment.hidden && index === step));
}

function choose(item, step) {
  show(item, step);
  writeAddress({ [ofLocks ? "lock" : "reason"]: item.id, step });
}

// The table goes to the top of the window, with the panel below it, unless both are in sight.
function chooseRow(item) {
  choose(item);
  const ranking = document.getElementById("ranking");
  if (detail.getBoundingClientRect().bottom > innerHeight) ranking.scrollIntoView();
  detail.querySelector("h2").scrollIntoView({ block: "nearest" });
}

function jump(item) {
  choose(item);
  detail.scrollIntoView();
}

// The chart stays in sight if there is room for both.
function scrollToMoment() {
  for (const part of [document.getElementById("overview"), moment]) part.scrollIntoView({ block: "nearest" });
}

function chooseMoment(lock, step) {
  choose(lock, step);
  if (!moment.hidden) scrollToMoment();
}

function followAddress() {
  const { id, step } = readAddress();
  const item = items.find((other) => other.id === id);
  show(item ?? (isBlocked && report.blocked.length ? locks.get(report.blocked[0].id) : items[0]), step);
  if (!moment.hidden) scrollToMoment();
  else if (item) detail.scrollIntoView();
}

// Idle time is often the largest, and says nothing of what holds a program up.
function findWorst() {
  const largest = (rows) => rows.reduce((most, item) => item.time_ns > (most?.time_ns ?? 0) ? item : most, null);
  if (ofLocks) return largest(report.locks);
  return largest(report.reasons.filter((reason) => reason.category !== "idle")) ?? largest(report.reasons);
}

const items = ofLocks ? [...locks.values()] : report.time_ns ? [allReasons(), ...report.reasons] : [];
const worst = findWorst();
const detail = html("section", { class: "card", id: "detail" });
const moment = html("section", { id: "moment", hidden: "", "aria-live": "polite" });
const links = { onMoment: chooseMoment, jump };
const table = new Table({
  columns: columns(), items, noun: ofLocks ? "locks" : "reasons", onChoose: chooseRow,
  describe: (item) => ofLocks ? lockTexts(report, item, locks) : [item.name, item.stacks.names.slice(1)],
});
const [deadlockCards, chainCard] = waitForCards();

document.title = `lockprof: ${report.target ?? "report"}`;
document.body.append(html("main", {}, masthead(), report.cause && [summary(worst), causeCard()],
  deadlockCards, stuckCards(), inversionCards(report), !report.cause && summary(worst),
  holdsCard(report), chainCard,
  ofLocks && !report.is_final && spikesCard(report, locks, moment, links),
  items.length && [html("section", { class: "card", id: "ranking" },
    html("div", { class: "spread" }, html("h3", {}, ofLocks ? "Locks" : "Reasons"),
      html("div", { class: "flame-tools" }, table.status, table.input)), table.element), detail],
  caveats()));
table.draw();
if (items.length) {
  followAddress();
  addEventListener("hashchange", followAddress);
}
