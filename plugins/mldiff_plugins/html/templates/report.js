"use strict";
// The page is whole without this script, which adds search, keys, sorting and copying.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const rows = all(".row");
const [search, kinds, status] = ["input", "select", "output"].map((tag) => document.querySelector(tag));

const kindOf = (row) => row.querySelector(".kind bdi").textContent;
const fold = (text) => text.toLowerCase().replaceAll("\u00b7", " ").replaceAll("\u200e", "");

// A side's pieces are searched as one text too, so that a word is found however it was split.
const haystacks = new Map();
function haystack(row) {
  if (!haystacks.has(row)) {
    const joined = (selector, glue) => all(selector, row).map((part) => part.textContent).join(glue);
    const labels = joined("h3 bdi, .note, .chip small, code, .node text", " ");
    haystacks.set(row, fold([labels, joined(".a > bdi", ""), joined(".b > bdi", "")].join("\n")));
  }
  return haystacks.get(row);
}

function filter() {
  const query = fold(search.value);
  const active = Boolean(query || kinds.selectedIndex);
  for (const row of rows) {
    row.hidden = (kinds.selectedIndex > 0 && kindOf(row) !== kinds.value) || !haystack(row).includes(query);
  }
  for (const more of all(".fold")) {
    more.open = active;
    more.firstElementChild.hidden = active;
  }
  for (const section of all("section")) section.hidden = active && !section.querySelector(".row:not([hidden])");
  const found = rows.filter((row) => !row.hidden).length;
  status.value = active ? `${found} of ${rows.length} rows on this page` : "";
}

function showAll() {
  search.value = "";
  kinds.selectedIndex = 0;
  filter();
}

function visit(row) {
  if (!row) return;
  if (row.hidden) showAll();
  row.closest(".fold")?.setAttribute("open", "");
  row.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

function step(by) {
  const shown = rows.filter((row) => !row.hidden);
  const current = shown.indexOf(document.activeElement.closest(".row"));
  visit(current < 0 ? shown.find((row) => row.getBoundingClientRect().top > 0) : shown[current + by]);
}

async function copy(button) {
  // The text is stored as JSON, since HTML would alter carriage returns and NULs.
  const text = JSON.parse(button.dataset.copy);
  try {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Not allowed here";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function sortBy(heading) {
  const numeric = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const { compare } = new Intl.Collator("en", { numeric: true });
  const sign = descending ? -1 : 1;
  const order = (x, y) => {
    if (!numeric) return sign * compare(x.textContent, y.textContent);
    const [a, b] = [x, y].map((cell) => parseFloat(cell.title));
    return isNaN(a) - isNaN(b) || sign * ((a > b) - (a < b));
  };
  const [body] = heading.closest("table").tBodies;
  const column = heading.cellIndex;
  body.append(...[...body.rows].sort((x, y) => order(x.cells[column], y.cells[column])));
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = event.target.matches("input, select");
  const actions = typing
    ? { Escape: showAll, Enter: event.target === search && (() => visit(rows.find((row) => !row.hidden))) }
    : {
        j: () => step(1),
        n: () => step(1),
        k: () => step(-1),
        p: () => step(-1),
        c: () => document.activeElement.closest(".row")?.querySelector("[data-copy]")?.click(),
        "/": () => search.focus(),
        Escape: showAll,
      };
  if (actions[event.key]) {
    event.preventDefault();
    actions[event.key]();
  }
}

const visitLinked = () => visit(rows.find((row) => `#${row.id}` === location.hash));

if (rows.length) {
  for (const [kind, group] of Map.groupBy(rows, kindOf)) kinds.add(new Option(`${kind} (${group.length})`, kind));
  for (const part of all(".tools, .keys, [data-copy]")) part.hidden = false;
  for (const button of all("[data-copy]")) button.addEventListener("click", () => copy(button));
  search.addEventListener("input", filter);
  kinds.addEventListener("change", filter);
  addEventListener("keydown", onKey);
  addEventListener("hashchange", visitLinked);
  visitLinked();
}
for (const heading of all(".sortable th")) {
  if (!heading.textContent) continue;
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortBy(heading));
  heading.append(button);
}
// In a notebook, the frame replaces its one-line fallback and takes the page's height, up to a screen.
if (document.documentElement.classList.contains("embedded") && frameElement) {
  frameElement.previousElementSibling.hidden = true;
  new ResizeObserver(() => (frameElement.height = Math.min(document.body.offsetHeight + 1, 800))).observe(document.body);
}
