// In an SVG file: replaces the still picture with a live one that fits the window.

(() => {
  const root = document.documentElement;
  const data = JSON.parse(document.getElementById("data").textContent);
  const flame = new Flame(data.flame, { label: "the flame graph" });
  const poster = html("div", { class: "page poster" },
    html("h1", {}, data.title), html("p", { class: "faint" }, data.subtitle), flame.element);

  document.getElementById("still").replaceWith(
    svg("foreignObject", { width: "100%", height: "100%" }, poster));
  root.removeAttribute("viewBox");
  root.setAttribute("width", "100%");
  root.setAttribute("height", "100%");
  flame.draw();
})();
