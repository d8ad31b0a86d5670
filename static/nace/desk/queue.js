// The list. `wanted` is what it should hold; the page catches up whenever no pointer is on it.

import { $, parse, request } from "./server.js";

const TOUCH_MS = 1500;
const list = $("#rows"), area = $("#queue-scroll"), filters = $("#filters").elements;
const PAGE = Number($("#filters").dataset.page), MAX = Number($("#filters").dataset.max);

let wanted, more, waiting;
let current = null; // the open card's row, which may have left the list
let currentId = null;
let hovering = false, touchedAt = -Infinity, painting = false;
let missed = null; // events that came during a fetch, to replay over its answer
let fetches = 0;

export const changes = new EventTarget();

const ranks = new WeakMap();
function rank(row) {
  if (!ranks.has(row)) ranks.set(row, JSON.parse(row.dataset.ranks));
  return ranks.get(row)[filters.order.value];
}
const compare = (a, b) => rank(a) - rank(b) || (a.dataset.id < b.dataset.id ? -1 : Number(a.dataset.id > b.dataset.id));
const shown = (id) => [...list.children].find((row) => row.dataset.id === id);
const me = JSON.parse(filters.mine.dataset.me);
export const isMine = (row) => JSON.parse(row.dataset.with).some((label) => me.includes(label));
const matches = (row) =>
  ["agent", "tool"].every((name) => ["", row.dataset[name]].includes(filters[name].value)) && (!filters.mine.checked || isMine(row));

/** Brings a listed row up to date in place, so that its selection and the focus stay. */
function renew(old, fresh) {
  if (!old) return fresh;
  old.dataset.with = fresh.dataset.with;
  for (const part of [".row-gist", ".row-foot"]) $(part, old).replaceWith($(part, fresh).cloneNode(true));
  return old;
}

export const rows = () => [...wanted.values()].sort(compare);
export const picked = () => [...list.querySelectorAll(":not(.gone) > .pick :checked")].map((box) => box.closest("li").dataset.id);

export function search() {
  const usual = { agent: "", tool: "", order: filters.order.options[0].value, limit: String(PAGE) };
  return new URLSearchParams([...new FormData($("#filters"))].filter(([name, value]) => value !== usual[name]));
}

/** After Back or Forward, sets the filters to what the address says. */
export function followAddress() {
  const query = new URLSearchParams(location.search), before = String(search());
  for (const name of ["agent", "tool"]) {
    offer(filters[name], query.get(name), query.get(name));
    filters[name].value = query.get(name) ?? "";
  }
  filters.order.value = query.get("order") ?? filters.order.options[0].value;
  filters.limit.value = query.get("limit") ?? PAGE;
  filters.mine.checked = query.has("mine");
  return String(search()) === before || refetch({ now: true });
}

function take(fresh) {
  const ticked = picked().map(shown), last = fresh.lastElementChild;
  wanted = new Map([...fresh.children].map((row) => [row.dataset.id, renew(shown(row.dataset.id), row)]));
  more = "more" in fresh.dataset;
  // A ticked row stays, though newer ones have pushed it off the page.
  for (const row of ticked) if (more && matches(row) && compare(row, last) > 0) wanted.set(row.dataset.id, row);
  waiting = Number(fresh.dataset.waiting);
}

/** Replaces the list with the server's. False if the server could not be reached. */
export async function refetch({ now = false } = {}) {
  const mine = ++fetches;
  missed ??= [];
  const answer = await request(`/?part=queue&${search()}`);
  if (mine !== fetches) return true;
  const replay = missed;
  missed = null;
  if (answer.status === 403) location.reload();
  if (!answer.ok) return false;
  take(parse(answer.text));
  replay.forEach(apply);
  paint(now);
  return true;
}

function offer(select, value, label) {
  if (value && select.length <= MAX && ![...select.options].some((option) => option.value === value)) {
    select.add(new Option(label, value));
  }
}

/** Takes in one event, and returns the row that it brought, if any. */
export function apply(event) {
  missed?.push(event);
  waiting = event.waiting ?? waiting;
  const row = event.row && parse(event.row);
  if (row) {
    offer(filters.agent, row.dataset.agent, $(".row-agent", row).textContent);
    offer(filters.tool, row.dataset.tool, $(".row-name", row).textContent);
    renew(wanted.get(event.id), row);
    if (!matches(row)) wanted.delete(event.id);
    if (!wanted.has(event.id) && matches(row) && !(more && wanted.size && compare(row, rows().at(-1)) > 0)) {
      wanted.set(event.id, row);
    }
    for (const beyond of rows().slice(Number(filters.limit.value))) {
      if ($(".pick :checked", beyond)) continue;
      wanted.delete(beyond.dataset.id);
      more = true;
    }
  } else if (event.id && event.status !== "pending") {
    wanted.delete(event.id);
  }
  // Not requestAnimationFrame: a tab in the background must keep its count too.
  if (!painting) setTimeout(paint, 0);
  painting = true;
  return row;
}

function paint(now = false) {
  painting = false;
  const still = !now && (hovering || performance.now() - touchedAt < TOUCH_MS);
  const order = rows();
  for (const row of [...list.children]) {
    const gone = wanted.get(row.dataset.id) !== row;
    row.classList.toggle("gone", gone);
    if (gone && !still) row.remove();
  }
  if (still) {
    // The end of the list is the only place where a new row pushes nothing aside.
    if (!more) list.append(...order.filter((row) => !row.isConnected));
  } else {
    order.forEach((row, index) => list.children[index] === row || list.insertBefore(row, list.children[index] ?? null));
    $("#more").hidden = !more;
  }
  const full = Number(filters.limit.value) >= MAX;
  $("#more button").hidden = full;
  $("#more span").hidden = !full;
  $("#no-rows").hidden = list.children.length > 0;
  $("#no-rows").textContent = waiting ? "Nothing matches these filters." : "Nothing is waiting.";
  $("#waiting").textContent = waiting.toLocaleString();
  document.title = `${waiting ? `(${waiting}) ` : ""}Inbox · Nace Review`;
  select(currentId);
  showPicked();
  changes.dispatchEvent(new Event("painted"));
  const limit = Number(filters.limit.value);
  if (more && !missed && (wanted.size <= limit - 10 || waiting <= limit)) refetch();
}

export function select(id, { scroll = false } = {}) {
  current = wanted.get(id) ?? (id === currentId ? current : null);
  currentId = id;
  for (const row of list.children) $("a", row).ariaCurrent = row.dataset.id === id ? "true" : null;
  if (scroll) current?.scrollIntoView({ block: "nearest" });
}

/** The row after (1) or before (-1) the open card. A decided card hands over to any that is left. */
export function neighbour(direction) {
  const order = direction > 0 ? rows() : rows().reverse();
  if (!current) return rows()[0];
  const next = order.find((row) => compare(row, current) * direction > 0);
  return next ?? (wanted.has(currentId) ? undefined : order.at(-1));
}

export function pick(on, within = list) {
  for (const box of within?.querySelectorAll(".pick input") ?? []) box.checked = on ?? !box.checked;
  showPicked();
}
export const pickCurrent = () => pick(undefined, wanted.get(currentId) ?? null);

function showPicked() {
  const count = picked().length;
  $("#bulk").hidden = !count;
  $("#picked").textContent = `${count} selected`;
}

area.addEventListener("pointermove", ({ pointerType }) => (hovering = pointerType !== "touch"));
area.addEventListener("pointerleave", () => {
  hovering = false;
  paint();
});
for (const touch of ["touchstart", "touchmove"]) {
  area.addEventListener(touch, () => (touchedAt = performance.now()), { passive: true });
}
area.addEventListener("touchend", () => setTimeout(paint, TOUCH_MS + 50));
list.addEventListener("change", showPicked);
$("#pick-all").addEventListener("click", () => pick(true));
$("#pick-none").addEventListener("click", () => pick(false));

function refilter(limit) {
  filters.limit.value = Math.min(limit, MAX);
  history.replaceState(null, "", `${location.pathname}?${search()}`.replace(/\?$/, ""));
  refetch({ now: true });
}
$("#filters").addEventListener("change", () => refilter(PAGE));
$("#more button").addEventListener("click", () => refilter(Number(filters.limit.value) * 2));

take(list);
paint();
