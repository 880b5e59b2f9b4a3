// Sorting, the filter, hover texts and chart downloads. The page is complete without them.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = heading.classList.contains("n") ? (a, b) => parseFloat(a) - parseFloat(b) : collator.compare;
  const rows = [...body.rows].map((row) => [row.cells[heading.cellIndex].textContent, row]);
  // Empty cells go last in either direction.
  rows.sort(([a], [b]) => (a && b ? sign * compare(a, b) : !a - !b));
  body.append(...rows.map(([, row]) => row));
}

for (const heading of all("th")) {
  const button = Object.assign(document.createElement("button"), { type: "button" });
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => sortBy(heading));
}

// An element's data-at holds axis:value pairs. It stays unless it has another value on a chosen axis.
function applyFilter(form) {
  const chosen = new Map(all("select", form).filter((menu) => menu.value).map((menu) => [menu.name, menu.value]));
  for (const element of all("[data-at]")) {
    const pairs = element.dataset.at.split(" ").map((pair) => pair.split(":"));
    element.classList.toggle("out", pairs.some(([axis, value]) => (chosen.get(axis) ?? value) !== value));
  }
  form.querySelector("button").hidden = document.getElementById("filtered").hidden = chosen.size === 0;
}

for (const form of all("#filter")) {
  form.hidden = false;
  form.addEventListener("change", () => applyFilter(form));
  form.addEventListener("reset", () => {
    for (const menu of all("select", form)) menu.value = "";
    applyFilter(form);
  });
}

function download(figure) {
  const svg = figure.querySelector("svg").cloneNode(true);
  for (const element of all(".out", svg)) element.setAttribute("opacity", "0.12");
  const name = figure.querySelector("figcaption span").textContent.replace(/[^\p{L}\p{N}_]+/gu, "-");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" }));
  link.download = `${name.toLowerCase().slice(0, 100).replace(/^-|-$/g, "")}.svg`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

for (const button of all("figure .download")) {
  button.hidden = false;
  button.addEventListener("click", () => download(button.closest("figure")));
}

// The browser's own hover text is slow and never shows on a touch screen, so it is taken over.
function tipOf(target) {
  const square = target.closest(".grid i");
  if (square) {
    const point = square.closest("p");
    point.dataset.tip ??= point.title;
    point.removeAttribute("title");
    const repeat = [...square.parentNode.children].indexOf(square) + 1;
    return [point.dataset.tip, `repeat ${repeat}: ${square.className}`, square.dataset.reason].filter(Boolean).join("\n");
  }
  const texts = [];
  for (let group = target.closest("svg g"); group; group = group.parentNode.closest("g")) {
    const title = group.querySelector(":scope > title");
    if (title) group.dataset.tip = title.textContent;
    title?.remove();
    if (group.dataset.tip) texts.unshift(group.dataset.tip);
  }
  return texts.join("\n");
}

const tip = document.getElementById("tip");
document.addEventListener("pointerover", (event) => {
  tip.textContent = tipOf(event.target);
  tip.hidden = !tip.textContent;
  if (tip.hidden) return;
  tip.style.left = "0";
  const above = event.clientY - tip.offsetHeight - 12;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, document.documentElement.clientWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${above > 0 ? above : event.clientY + 18}px`;
});
document.addEventListener("scroll", () => (tip.hidden = true));
