// Wait-for graphs: each deadlock, and each chain of locks whose holders wait for the next.

const NODE = { width: 176, height: 46, gap: 112, letters: 21, smallLetters: 27 };
const LOOP_HEIGHT = 34;
const LEAST_LINK_SHARE = 0.05; // of a lock's wait
const LEAST_CHAIN_SHARE = 0.005; // of all waiting
const MOST_CHAINS = 6;

function cut(text, length) {
  const letters = [...text];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}\u2026` : text;
}

function graphNode(node, x, choose) {
  const text = (y, kind, words, length) =>
    svg("text", { x: x + NODE.width / 2, y, class: kind }, cut(words, length));
  const link = node.lock ? {
    tabindex: 0, role: "button", onclick: () => choose(node.lock),
    onkeydown: ({ key }) => key === "Enter" && choose(node.lock),
  } : {};
  return svg("g", { class: "node", ...link },
    svg("title", {}, `${node.name}\n${node.detail}`),
    svg("rect", { x, y: 1, width: NODE.width, height: NODE.height, rx: node.lock ? 6 : 23 }),
    text(21, "code", node.name, NODE.letters), text(37, "small", node.detail, NODE.smallLetters));
}

// Each node has an `edge`, the label of its arrow to the next. The last may lead back to `loopTo`.
function pathGraph(nodes, loopTo, choose) {
  const left = (index) => 1 + index * (NODE.width + NODE.gap);
  const middle = NODE.height / 2 + 1;
  const arrow = (line, head, label, x, y) => svg("g", { class: "edge" },
    svg("path", { d: line }), svg("path", { d: head, class: "head" }),
    svg("text", { x, y, class: "small" }, label));
  const edges = nodes.slice(0, -1).map((node, index) => {
    const [from, to] = [left(index) + NODE.width, left(index + 1)];
    return arrow(`M${from} ${middle}H${to - 8}`, `M${to} ${middle}l-9 -4.5v9z`, node.edge,
      (from + to) / 2 - 3, middle - 7);
  });
  if (loopTo >= 0) {
    const from = left(nodes.length - 1) + NODE.width / 2 + 20;
    const to = left(loopTo) + NODE.width / 2 - 20;
    const [top, bottom] = [NODE.height + 1, NODE.height + LOOP_HEIGHT - 4];
    edges.push(arrow(`M${from} ${top}V${bottom - 8}q0 8 -8 8H${to + 8}q-8 0 -8 -8V${top + 8}`,
      `M${to} ${top}l-4.5 9h9z`, nodes.at(-1).edge, (from + to) / 2, bottom - 6));
  }
  const width = left(nodes.length - 1) + NODE.width + 1;
  const height = NODE.height + 2 + (loopTo >= 0 ? LOOP_HEIGHT : 0);
  return html("div", { class: "graph" }, svg("svg", {
    viewBox: `0 0 ${width} ${height}`, style: `max-width: ${width}px; min-width: ${0.8 * width}px`,
  }, edges, nodes.map((node, index) => graphNode(node, left(index), choose))));
}

function lockNode(lock, edge) {
  if (!lock) return { name: "unknown lock", detail: "", edge };
  return { lock, edge, name: lock.name, detail: `#${lock.id}, ${formatTime(lock.time_ns)} waited` };
}

function deadlockGraph(deadlock, locks, choose) {
  const { threads } = deadlock;
  const indexOf = (tid) => threads.findIndex((thread) => thread.tid === tid);
  const paths = deadlock.kind === "cycle" ? [threads] : threads.map((thread) => [thread]);
  return paths.map((path) => {
    const nodes = path.flatMap((thread) => [{
      name: `${thread.comm ?? "thread"} ${thread.tid}`, edge: "waits for",
      detail: thread.where ? `in ${thread.where}` : "",
    }, lockNode(locks.get(thread.waits_for), "held by")]);
    if (deadlock.kind === "cycle") return pathGraph(nodes, 0, choose);
    const owner = path[0].held_by;
    nodes.push({
      name: owner ? `thread ${owner}` : "unknown thread",
      detail: indexOf(owner) < 0 ? "has exited" : "is stuck too",
    });
    return pathGraph(nodes, -1, choose);
  });
}

// The locks that its holders wait for, as [lock, blame], the largest first.
function linksOf(lock, locks) {
  const blames = new Map();
  for (const { blocked_on: id, time_ns: ns } of lock.activities) {
    if (locks.has(id) && id !== lock.id) blames.set(id, (blames.get(id) ?? 0) + ns);
  }
  return [...blames].filter(([, ns]) => ns >= LEAST_LINK_SHARE * lock.time_ns)
    .sort((a, b) => b[1] - a[1]).map(([id, ns]) => [locks.get(id), ns]);
}

// Follows the largest link from each lock, to its end or back into itself.
function followChain(lock, link, locks) {
  const nodes = [];
  for (;;) {
    nodes.push(lockNode(lock, link && `holder waits ${formatShare(link[1], lock.time_ns)}`));
    const loopTo = nodes.findIndex((node) => node.lock === link?.[0]);
    if (!link || loopTo >= 0) return { nodes, loopTo };
    [lock] = link;
    [link] = linksOf(lock, locks);
  }
}

function chainGraphs(report, locks, choose) {
  const stuck = new Set(report.deadlocks.flatMap(({ threads }) => threads.map((t) => t.waits_for)));
  const chains = report.locks.filter((lock) => !stuck.has(lock.id)).flatMap((lock) =>
    linksOf(lock, locks).filter(([, ns]) => ns >= LEAST_CHAIN_SHARE * report.time_ns)
      .map((link) => followChain(lock, link, locks)));
  const drawn = [];
  const ids = ({ nodes }) => ` ${nodes.map((node) => node.lock.id).join(" ")} `;
  for (const chain of chains.sort((a, b) => b.nodes.length - a.nodes.length)) {
    if (drawn.length < MOST_CHAINS && !drawn.some((other) => ids(other).includes(ids(chain)))) {
      drawn.push(chain);
    }
  }
  return drawn.map(({ nodes, loopTo }) => pathGraph(nodes, loopTo, choose));
}
