// Values by pointer, touch and keyboard. The browser's own hover text is slow and knows only the mouse.

const tip = document.getElementById("tip");
// In pixels: how far from a value the pointer may be, and from a position at which a chart has marks.
const REACH = 14;
// What the arrow keys have reached, as the elements of one stop.
let current = [];

// Takes the titles out of a chart, so that the browser does not show the topmost one as well.
function prepare(holder) {
  for (const title of all("title", holder)) {
    title.parentNode.dataset.tip = title.textContent;
    title.remove();
  }
}

function textOf(element) {
  if (!element.matches(".grid i")) return element.dataset.tip;
  const point = element.closest("p");
  point.dataset.tip ??= point.title;
  point.removeAttribute("title");
  const repeat = element.dataset.repeat ?? [...element.parentNode.children].indexOf(element) + 1;
  return [point.dataset.tip, `repeat ${repeat}: ${element.className}`, element.dataset.reason].filter(Boolean).join("\n");
}

// Each stop is what is shown together: all series at one position of a chart of curves, and elsewhere one value.
function stopsOf(holder) {
  prepare(holder);
  const stops = new Map();
  for (const element of all(".v, i", holder).filter((it) => !it.closest(".out"))) {
    const key = element.dataset.x ?? element;
    stops.set(key, [...(stops.get(key) ?? []), element]);
  }
  return [...stops.values()].sort(([a], [b]) => (a.dataset.x ?? 0) - (b.dataset.x ?? 0));
}

function distance(element, event) {
  const box = element.getBoundingClientRect();
  const beyond = (at, from, to) => Math.max(from - at, at - to, 0);
  return Math.hypot(beyond(event.clientX, box.left, box.right), beyond(event.clientY, box.top, box.bottom));
}

const nearest = (items, measure) => items.reduce((best, item) => (measure(item) < measure(best) ? item : best), items[0]);

function textsAt(event) {
  if (event.target.matches(".grid i")) return [textOf(event.target)];
  const svg = event.target.closest("svg");
  const stops = svg ? stopsOf(svg) : [];
  if (!stops.length) return [];
  const hit = event.target.closest("[data-tip]:not(.v)");
  const own = hit && !hit.closest(".out") ? hit : null;
  if (!stops[0][0].dataset.x) {
    const [value] = nearest(stops, ([element]) => distance(element, event));
    return distance(value, event) > REACH ? [] : [value, own].filter(Boolean).map(textOf);
  }
  const toScreen = svg.getScreenCTM();
  const across = ([mark]) => Math.abs(mark.dataset.x * toScreen.a + toScreen.e - event.clientX);
  const stop = stops.find((marks) => marks.includes(event.target.closest(".v"))) ?? nearest(stops, across);
  const isGuide = own && !own.closest(".v");
  if (isGuide && across(stop) > REACH) return [textOf(own)];
  // A dot's text follows that of its own series.
  return stop.flatMap((mark) => (own && mark.contains(own) ? [mark, own] : [mark])).map(textOf);
}

function show(texts, x, y) {
  tip.textContent = texts.join("\n");
  tip.hidden = !texts.length;
  if (tip.hidden) return;
  tip.style.left = "0";
  const above = y - tip.offsetHeight - 12;
  tip.style.left = `${Math.max(4, Math.min(x + 12, document.documentElement.clientWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${above > 0 ? above : y + 18}px`;
}

function showCurrent() {
  const box = current[0]?.getBoundingClientRect();
  show(current.map(textOf), box?.right, box?.top);
}

function moveTo(stop) {
  for (const element of current) element.classList.remove("here");
  current = stop;
  for (const element of current.filter((it) => it.matches(".v"))) element.classList.add("here");
  current[0]?.scrollIntoView({ block: "nearest" });
  showCurrent();
}

for (const kind of ["pointermove", "pointerdown"]) {
  document.addEventListener(kind, (event) => show(textsAt(event), event.clientX, event.clientY));
}
document.addEventListener("scroll", showCurrent);
document.addEventListener("filtered", () => moveTo([]));

for (const holder of all("figure svg, .grid")) {
  holder.setAttribute("tabindex", "0");
  holder.setAttribute("aria-description", "The arrow keys go through its values.");
  holder.addEventListener("focus", () => holder.matches(":focus-visible") && moveTo(stopsOf(holder)[0] ?? []));
  holder.addEventListener("blur", () => current.length && moveTo([]));
  holder.addEventListener("keydown", (event) => {
    const stops = stopsOf(holder);
    const at = stops.findIndex(([first]) => first === current[0]);
    const places = { ArrowRight: at + 1, ArrowDown: at + 1, ArrowLeft: at - 1, ArrowUp: at - 1, Home: 0, End: stops.length - 1 };
    if (event.key === "Escape") moveTo([]);
    if (!(event.key in places)) return;
    event.preventDefault();
    moveTo(stops[places[event.key]] ?? stops[at] ?? stops[0] ?? []);
  });
}
