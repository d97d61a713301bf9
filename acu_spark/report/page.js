// The address after # holds all the page's state: a search, a card, or a card's place on the map.

const search = document.getElementById("search");
const map = document.getElementById("chart-map");
const dots = FIGURES.map?.data[0].customdata ?? [];
const numbers = FIGURES.map?.layout.annotations;
const PRINTED_WIDTH = 620;

function openCard(id) {
  if (location.hash === `#${id}`) follow();
  else location.hash = id;
}

function nameDots() {
  const points = [...map.querySelectorAll(".point")];
  points.forEach((point, at) => {
    point.setAttribute("role", "link");
    point.setAttribute("aria-label", dots[at].name);
    point.setAttribute("tabindex", at ? -1 : 0);
    point.onkeydown = event => {
      const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
      if (event.key === "Enter") openCard(dots[at].card);
      if (!step) return;
      event.preventDefault();
      points.at((at + step) % points.length).focus();
    };
    point.onfocus = () => Plotly.Fx.hover(map, [{ curveNumber: 0, pointNumber: at }]);
  });
}

function markOnMap(card) {
  if (!card && !map.data[0].selectedpoints) return;
  const marked = [...dots.keys()].filter(at => card && [dots[at].card, dots[at].segment].includes(card.id));
  const note = card ? ["Marked: ", element("a", { href: `#${card.id}` }, card.dataset.name), ". ", element("a", { href: "#map" }, "Show all")] : [];
  document.getElementById("marked").replaceChildren(...note);
  const single = marked.length === 1;
  Plotly.update(map, { selectedpoints: [card ? marked : null], "selected.marker.size": single ? 22 : null }, { annotations: single ? [] : numbers });
}

function follow() {
  const address = location.hash.slice(1);
  const query = new URLSearchParams(address).get("search") ?? "";
  if (search.value !== query) search.value = query;
  showResults(search.value);
  const card = document.getElementById(address.match(/^(?:map-)?((?:acu|segment)-\d+)$/)?.[1]);
  const onMap = map && card && address.startsWith("map-");
  if (map) markOnMap(onMap ? card : null);
  document.querySelector(".current")?.classList.remove("current");
  if (card && !onMap) {
    card.classList.add("current");
    card.closest("details")?.setAttribute("open", "");
  }
  const target = document.getElementById(onMap ? "map" : address);
  target?.scrollIntoView();
  target?.focus({ preventScroll: true });
}

search.addEventListener("input", () => {
  const address = search.value ? `#${new URLSearchParams({ search: search.value })}` : "#";
  history[location.hash.startsWith("#search=") ? "replaceState" : "pushState"](null, "", address);
  follow();
  scrollTo(0, 0);
});

// An open segment takes a whole row, and so may move.
for (const personas of document.querySelectorAll(".personas")) {
  personas.firstElementChild.addEventListener("click", () => requestAnimationFrame(() =>
    personas.firstElementChild.scrollIntoView({ block: personas.open ? "center" : "nearest" })));
}

const charts = Object.entries(FIGURES).map(([name, figure]) => {
  const chart = document.getElementById(`chart-${name}`);
  Plotly.newPlot(chart, figure.data, figure.layout, { displayModeBar: false });
  return chart;
});

function fitCharts(width) {
  for (const chart of charts) {
    const wanted = width ?? chart.clientWidth;
    if (wanted && wanted !== chart.querySelector("svg").width.baseVal.value) Plotly.relayout(chart, { width: wanted });
  }
}

if (map) {
  nameDots();
  map.on("plotly_afterplot", nameDots);
  map.on("plotly_click", event => openCard(event.points[0].customdata.card));
  map.on("plotly_clickannotation", event => openCard(event.annotation.name));
}
new ResizeObserver(() => matchMedia("print").matches || fitCharts()).observe(document.getElementById("report"));
addEventListener("beforeprint", () => fitCharts(PRINTED_WIDTH));
addEventListener("afterprint", () => fitCharts());
addEventListener("hashchange", follow);
follow();
