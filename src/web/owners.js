// The owner of a lock that hangs. Blame comes from releases and from owners that can be looked at, so
// one that has exited, say, has none. The hang still names it, and every part of the page says so.

const OWNER_FATES = { "owner-exited": "has exited", "held-at-fork": "held it at the fork" };

// Returns nothing unless a deadlock or a stall knows the lock's owner.
function ownerOf(report, lock, locks) {
  const hangs = [...report.deadlocks, { kind: "stuck", threads: report.stalls }];
  const isWaiter = (thread) => thread.waits_for === lock.id && thread.held_by;
  const hang = hangs.find(({ threads }) => threads.some(isWaiter));
  if (!hang) return undefined;
  const threads = hangs.flatMap((other) => other.threads);
  const tid = hang.threads.find(isWaiter).held_by;
  const own = threads.find((thread) => thread.tid === tid);
  const waiters = [...new Map(threads.filter((thread) => isWaiter(thread) && thread.held_by === tid)
    .map((thread) => [thread.tid, thread])).values()];
  const awaited = own && (locks.get(own.waits_for)?.name ?? "a lock");
  const fate = own ? `waits for ${awaited} in ${placeOf(own)}` : OWNER_FATES[hang.kind];
  return {
    tid, waiters, awaited, place: own,
    words: `thread ${tid}${fate ? `, which ${fate}` : ""}`,
    time_ns: sum(waiters, (thread) => thread.time_ns ?? lock.stuck_ns),
  };
}

// As a row of holders: where it is stuck, if it is, or else what became of it.
function ownerRow(owner, ns) {
  return owner.place ? { where: owner.place.where, source: owner.place.source, time_ns: ns }
    : { words: owner.words, time_ns: ns };
}

// The part of the hang's waiting that these rows, of a lock's whole wait, do not explain.
function unblamedOf(owner, lock, rows) {
  return Math.max(Math.min(owner?.time_ns ?? 0, lock.time_ns) - sum(rows, (row) => row.time_ns), 0);
}

// The owner, if this is one of the waits that hang.
function ownerDuring(owner, wait) {
  return owner?.waiters.some(({ tid, begin_ns: begin }) => tid === wait.tid && begin === wait.begin_ns) && owner;
}
