// The filter and chart downloads. With tables.js and tips.js this is one script, and the page is complete without it.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const form = document.getElementById("filter");
const chosenMenus = () => (form ? all("select", form).filter((menu) => menu.value) : []);
const filterInWords = (menus = chosenMenus()) =>
  menus.map((menu) => `${menu.previousElementSibling.textContent}=${menu.selectedOptions[0].text}`).join(" ");

// A tag holds axis:value pairs. What it belongs to stays unless it has another value on a chosen axis.
function filterOfTags() {
  const chosen = new Map(chosenMenus().map((menu) => [menu.name, menu.value]));
  return (tag) => tag.split(" ").map((pair) => pair.split(":")).every(([axis, value]) => (chosen.get(axis) ?? value) === value);
}

// The counts are those of the squares that are left, unless the page had no room for every run's square.
function countStates(states) {
  const section = states.closest("section");
  const entries = all("[data-count]", states);
  const isWhole = all(".grid i", section).length === entries.reduce((sum, entry) => sum + Number(entry.dataset.count), 0);
  for (const entry of entries) {
    const { count } = entry.dataset;
    const left = all(`.grid p:not(.out) .${entry.firstChild.className}`, section).length;
    entry.children[1].textContent = !chosenMenus().length ? count : isWhole ? `${left} of ${count}` : `(unfiltered) ${count}`;
  }
}

// The filter narrows a chart on an axis if each of its values lies in something that is tagged with that axis.
function sayWhatStaysWhole(figure) {
  const isTagged = (value, menu) => value.closest(`[data-at^="${menu.name}:"], [data-at*=" ${menu.name}:"]`);
  const spanned = chosenMenus().filter((menu) => all(".v", figure).some((value) => !isTagged(value, menu)));
  figure.querySelector(".whole")?.remove();
  if (!spanned.length) return;
  const textContent = `Not narrowed to ${filterInWords(spanned)}.`;
  figure.querySelector("svg").after(Object.assign(document.createElement("p"), { className: "doubt whole", textContent }));
}

function applyFilter() {
  const stays = filterOfTags();
  for (const element of all("[data-at]:not(.view tr)")) element.classList.toggle("out", !stays(element.dataset.at));
  all("figure:not(.out)").forEach(sayWhatStaysWhole);
  all(".states").forEach(countStates);
  const banner = document.getElementById("filtered");
  banner.querySelector("span").textContent = filterInWords();
  form.querySelector("button").hidden = banner.hidden = !chosenMenus().length;
  document.dispatchEvent(new Event("filtered"));
}

if (form) {
  form.hidden = false;
  form.addEventListener("change", applyFilter);
  form.addEventListener("reset", () => {
    for (const menu of all("select", form)) menu.value = "";
    applyFilter();
  });
}

const bar = document.querySelector("nav");
new ResizeObserver(() => {
  const height = getComputedStyle(bar).position === "sticky" ? bar.offsetHeight + 8 : 0;
  document.documentElement.style.setProperty("--bar", `${height}px`);
}).observe(bar);

function wrap(text, letters) {
  return text.match(new RegExp(`\\S.{0,${letters - 1}}(?=\\s|$)|\\S{1,${letters}}`, "gu")) ?? [];
}

// A chart leaves the page with all that the page said about it.
function withCaption(figure) {
  const svg = figure.querySelector("svg").cloneNode(true);
  const make = (name, attributes) => {
    const element = document.createElementNS(svg.namespaceURI, name);
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    return element;
  };
  for (const element of all(".out:not(.out .out)", svg)) element.setAttribute("opacity", "0.12");
  for (const attribute of ["tabindex", "aria-description"]) svg.removeAttribute(attribute);
  const [title, held] = [...figure.querySelector("figcaption span").childNodes].map((node) => node.textContent.trim());
  const part = figure.closest(".part");
  const study = [document.querySelector("h1"), part?.querySelector("h1")].filter(Boolean).map((heading) => heading.textContent);
  const caveats = [...all(".proviso", part ?? figure), ...all(".doubt", figure)].map((it) => it.textContent);
  const remarks = [held, filterInWords() && `filtered: ${filterInWords()}`, ...caveats];
  const lines = [
    ...wrap(`${study.join(", ")}: ${title}`, 52).map((text) => [text, "bold"]),
    ...remarks.filter(Boolean).flatMap((text) => wrap(text, 58)).map((text) => [text, "normal"]),
  ];
  const { width, height } = figure.querySelector("svg").viewBox.baseVal;
  const top = 16 * lines.length + 6;
  svg.setAttribute("viewBox", `0 ${-top} ${width} ${height + top}`);
  svg.setAttribute("height", height + top);
  const texts = lines.map(([text, weight], row) =>
    Object.assign(make("text", { x: 4, y: 16 * row + 14 - top, fill: "#222222", "font-weight": weight }), { textContent: text }),
  );
  svg.prepend(make("rect", { y: -top, width, height: height + top, fill: "#FFFFFF" }), ...texts);
  return svg;
}

function download(figure) {
  const name = figure.querySelector("figcaption span").textContent.replace(/[^\p{L}\p{N}_]+/gu, "-");
  const text = new XMLSerializer().serializeToString(withCaption(figure));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
  link.download = `${name.toLowerCase().slice(0, 100).replace(/^-|-$/g, "")}.svg`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

for (const button of all("figure .download")) {
  button.hidden = false;
  button.addEventListener("click", () => download(button.closest("figure")));
}
