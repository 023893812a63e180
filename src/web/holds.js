// What --holds and --lock-order have found.

function inversionCard(edges) {
  const taking = (verb, { name, is_read: isRead, stack, ...place }) => html("details", {},
    html("summary", {}, `${verb} `, html("strong", { class: "code" }, name), isRead ? " to read, in " : ", in ",
      html("span", { class: "code" }, placeOf(place))),
    html("ol", { class: "code faint" }, stack.map((frame) => html("li", {}, frame))));
  const names = edges.map((edge) => edge.held.name);
  return html("section", { class: "card alarm inversion" },
    html("h2", {}, `Inversion: ${edges.length} locks are taken in orders that can deadlock`),
    html("p", { class: "code" }, [...names, names[0]].join(" \u2192 ")),
    html("div", { class: "panels" }, edges.map((edge) => html("section", { class: "panel" },
      html("h3", {}, `Thread ${edge.tid}`, html("span", { class: "faint" }, edge.comm)),
      taking("took", edge.held), taking("then", edge.taken)))));
}

function inversionCards(report) {
  if (report.inversions?.length === 0) {
    return html("section", { class: "card" }, html("h3", {}, "No lock-order inversion was seen"));
  }
  return report.inversions?.map(inversionCard);
}

function holdsCard(report) {
  const number = (text) => html("td", { class: "number" }, text);
  const name = (view) => html("td", { class: "code name" }, view);
  const time = (hold, key) => number(hold.count ? formatTime(hold[key]) : "\u2013");
  const row = (hold) => html("tr", {}, name(nameView(hold.name)),
    html("td", { class: "number share" }, meter(hold.held_ns, report.duration_ns, colorOf(report, hold)),
      formatShare(hold.held_ns, report.duration_ns)),
    number(formatCount(hold.count)), number(formatShare(hold.waited, hold.count)),
    time(hold, "avg_ns"), time(hold, "p99_ns"), number(formatTime(hold.max_ns)), name(placeView(hold)));
  const titles = ["Lock", "Held", "Taken", "Waited", "Avg", "p99", "Max", "Mostly taken in"];
  return report.holds.length && html("section", { class: "card", id: "holds" },
    html("h3", {}, "Holds", html("span", { class: "faint" }, "contended or not")),
    html("div", { class: "scroller" }, html("table", {},
      html("thead", {}, html("tr", {}, titles.map((title, index) =>
        html("th", { scope: "col", class: index % (titles.length - 1) ? "number" : "" }, title)))),
      html("tbody", {}, report.holds.map(row)))),
    report.open_holds.map((hold) => html("p", {}, "Not released: ", html("span", { class: "code" }, hold.name),
      `, which thread ${hold.tid} ${hold.has_exited ? "exited with" : "still had"} after ${formatTime(hold.time_ns)}. `,
      "It was taken in ", html("span", { class: "code" }, placeOf(hold)), ".")));
}
