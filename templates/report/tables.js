// Tables sort and filter all their rows, also those that travel in data-further, and show the first ones of the result.

const collator = new Intl.Collator("en", { numeric: true });

// The number that a cell starts with, as in "0.25", "-1e-3 to 2", "45%" or a size such as "8K".
function numberIn(text) {
  const [, digits, suffix] = text.match(/^([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s?(?:([kmgt])i?b?|%|b)?(?:\s|$)/i) ?? [];
  return Number(digits) * 1024 ** ("kmgt".indexOf(suffix?.toLowerCase()) + 1);
}

// In either direction numbers come first, then words, then empty cells.
function sorted(rows, column, sign) {
  const keyed = rows.map((row) => {
    const [text, number] = [row.cells[column], numberIn(row.cells[column])];
    return { row, text, number, kind: !text ? 2 : Number.isNaN(number) ? 1 : 0 };
  });
  keyed.sort((a, b) => a.kind - b.kind || sign * (a.number - b.number || collator.compare(a.text, b.text)));
  return keyed.map(({ row }) => row);
}

function enliven(view) {
  const [body, headings, size] = [view.querySelector("tbody"), all("th", view), view.querySelector("summary span")];
  const [most, whole, isCut] = [body.rows.length, size.textContent, view.classList.contains("cut")];
  let rows;
  const read = () => [
    ...[...body.rows].map((row) => ({ at: row.dataset.at, cells: [...row.cells].map((cell) => cell.textContent) })),
    ...(view.dataset.further ?? "").split("\n").filter(Boolean).map((line) => line.split("\t")).map(([at, ...cells]) => ({ at, cells })),
  ];
  const element = ({ cells }) => {
    const row = document.createElement("tr");
    cells.forEach((text, column) => Object.assign(row.insertCell(), { textContent: text, className: headings[column].className }));
    return row;
  };
  const show = () => {
    const stays = filterOfTags();
    const left = (rows ??= read()).filter((row) => stays(row.at));
    body.replaceChildren(...left.slice(0, most).map(element));
    const shown = left.length > most ? `the first ${most} of ${left.length}` : left.length;
    size.textContent = !chosenMenus().length ? whole : isCut ? `${shown} that match, among ${whole}` : `${shown} that match, of ${rows.length} rows`;
    // A row that pools the values of an axis has none of them, so it stays, with its figures unchanged.
    const spanned = chosenMenus().filter((menu) => left.some((row) => !` ${row.at}`.includes(` ${menu.name}:`)));
    if (spanned.length) size.textContent += `; not all are narrowed to ${filterInWords(spanned)}`;
  };
  document.addEventListener("filtered", show);
  for (const heading of isCut ? [] : headings) {
    const button = Object.assign(document.createElement("button"), { type: "button" });
    // A browser repeats no button on each page, so the style sheet prints this text in its place.
    heading.dataset.text = heading.textContent;
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      rows = sorted(rows ?? read(), heading.cellIndex, sign);
      show();
    });
  }
}

all(".view").forEach(enliven);
