// Wait-for graphs: each deadlock, each chain of locks whose holders wait for the next, and the path to a cause.

const NODE = { width: 176, height: 46, gap: 112, letters: 21, smallLetters: 27 };
const ROW_NODES = 4;
const ROW_GAP = 40;
const MARGIN = 14;
const LOOP_HEIGHT = 34;
const LEAST_LINK_SHARE = 0.05; // of a lock's wait
const LEAST_CHAIN_SHARE = 0.005; // of all waiting
const MOST_CHAINS = 6;
const OWNER_STATES = { "owner-exited": "has exited", "held-at-fork": "is in the parent", stuck: "" };

function graphNode(node, [x, y], choose) {
  const text = (down, kind, words) =>
    svg("text", { x: x + NODE.width / 2, y: y + down, class: kind }, words);
  const detail = [...node.detail].length > NODE.smallLetters ? node.detail.split(" < ")[0] : node.detail;
  const link = node.lock ? {
    tabindex: 0, role: "button", onclick: () => choose(node.lock),
    onkeydown: ({ key }) => key === "Enter" && choose(node.lock),
  } : {};
  return svg("g", { class: "node", ...link },
    svg("title", {}, `${node.name}\n${node.detail}`),
    svg("rect", { x, y, width: NODE.width, height: NODE.height, rx: node.lock ? 6 : 23 }),
    text(20, "code", cut(node.name, NODE.letters)), text(36, "small", cut(detail, NODE.smallLetters)));
}

// A long path goes on in further rows, to and fro.
function cornerOf(index) {
  const [row, step] = [Math.floor(index / ROW_NODES), index % ROW_NODES];
  const column = row % 2 ? ROW_NODES - 1 - step : step;
  return [MARGIN + column * (NODE.width + NODE.gap), 1 + row * (NODE.height + ROW_GAP)];
}

function arrow(line, head, label, x, y) {
  return svg("g", { class: "edge" }, svg("path", { d: line }), svg("path", { d: head, class: "head" }),
    svg("text", { x, y, class: "small" }, label));
}

function arrowToNext(index, label) {
  const [[x, y], [nextX, nextY]] = [cornerOf(index), cornerOf(index + 1)];
  if (x === nextX) {
    const middle = x + NODE.width / 2;
    return arrow(`M${middle} ${y + NODE.height}V${nextY - 8}`, `M${middle} ${nextY}l-4.5 -9h9z`, label,
      middle + 3 * label.length + 10, nextY - ROW_GAP / 2 + 3);
  }
  const [from, to, sign] = x < nextX ? [x + NODE.width, nextX, 1] : [x, nextX + NODE.width, -1];
  const middle = y + NODE.height / 2;
  return arrow(`M${from} ${middle}H${to - 8 * sign}`, `M${to} ${middle}l${-9 * sign} -4.5v9z`, label,
    (from + to) / 2 - 3 * sign, middle - 7);
}

// It leaves from below the last node, and comes to the other from below, by way of the left edge.
function arrowBack(index, toIndex, label) {
  const [[x, y], [toX, toY]] = [cornerOf(index), cornerOf(toIndex)];
  const [from, to] = [x + NODE.width / 2 + 20, toX + NODE.width / 2 - 20];
  const [bottom, end] = [y + NODE.height + LOOP_HEIGHT - 4, toY + NODE.height];
  const way = y === toY ? `H${to}` : `H2V${end + ROW_GAP / 2}H${to}`;
  return arrow(`M${from} ${y + NODE.height}V${bottom}${way}V${end + 8}`, `M${to} ${end}l-4.5 9h9z`, label,
    (from + (y === toY ? to : 0)) / 2, bottom - 6);
}

// Each node has an `edge`, the label of its arrow to the next. The last may lead back to `loopTo`.
function pathGraph(nodes, loopTo, choose) {
  const last = nodes.length - 1;
  const edges = nodes.slice(0, -1).map((node, index) => arrowToNext(index, node.edge));
  if (loopTo >= 0) edges.push(arrowBack(last, loopTo, nodes[last].edge));
  const width = cornerOf(Math.min(last, ROW_NODES - 1))[0] + NODE.width + MARGIN;
  const height = cornerOf(last)[1] + NODE.height + 1 + (loopTo >= 0 ? LOOP_HEIGHT : 0);
  return html("div", { class: "graph" }, svg("svg", {
    viewBox: `0 0 ${width} ${height}`, style: `max-width: ${width}px; min-width: ${0.6 * width}px`,
  }, edges, nodes.map((node, index) => graphNode(node, cornerOf(index), choose))));
}

function lockNode(lock, edge) {
  if (!lock) return { name: "unknown lock", detail: "", edge };
  if (lock.type === "channel") return { edge: "to", name: lock.name, detail: "" };
  if (lock.type === "join") return { lock, edge: "of", name: "the end", detail: "a join" };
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
      detail: indexOf(owner) < 0 ? OWNER_STATES[deadlock.kind] : "is stuck too",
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

// The way from the waiters to the cause. A click on a step shows its stack.
function causePath(steps) {
  return html("ol", { class: "path" }, steps.map((step) => html("li", { class: step.is_suspect ? "suspect" : "" },
    html("details", {},
      html("summary", {},
        html("strong", { class: "code" }, step.process), html("span", { class: "faint" },
          [step.pid && ` pid ${step.pid}`, step.is_suspect && " (suspect)"]),
        html("div", {}, step.does), step.where && html("div", { class: "code faint" }, step.where)),
      html("div", { class: "code faint frames" },
        step.frames.length ? step.frames.map((name) => html("div", {}, name)) : "It has no stack.")))));
}
