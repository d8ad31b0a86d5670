// Joins the queue, the card, the socket and the keyboard.

import * as card from "./card.js";
import { announce, offerNotifications, remind } from "./notify.js";
import * as queue from "./queue.js";
import { $, explain, listen, request } from "./server.js";

const KEYS = "nace-keys";
let toasting, opening = 0, connection = 0, swallowed = null;

function say(text) {
  clearTimeout(toasting);
  $("#toast").textContent = text;
  toasting = setTimeout(() => ($("#toast").textContent = ""), 8000);
}

// Moving about

function remember(path, push) {
  const url = `${path}?${queue.search()}`.replace(/\?$/, "");
  history[push && path !== location.pathname ? "pushState" : "replaceState"](null, "", url);
}

/** Without a row, shows the empty desk. `quietly` is for a card that nobody asked to see. */
async function open(row, { quietly = false, push = false } = {}) {
  const path = row ? $("a", row).pathname : "/";
  queue.select(row?.dataset.id ?? null, { scroll: !quietly && !push });
  opening++;
  const problem = await card.open(path, { focus: !quietly });
  opening--;
  if (problem) return quietly || say(problem);
  if (quietly || card.id() !== (row?.dataset.id ?? null)) return;
  remember(path, push);
  if (document.body.classList.contains("reading") !== Boolean(row)) read(Boolean(row));
}

// A phone shows either the list or the card.
function read(reading) {
  document.body.classList.toggle("reading", reading);
  card.rearm();
  if (reading) $("#headline")?.focus({ preventScroll: true });
}

function move(direction) {
  const row = queue.neighbour(direction);
  if (row || !queue.rows().length) open(row);
}

document.addEventListener("click", (event) => {
  const within = (selector) => event.target.closest(selector);
  if (event.metaKey || event.ctrlKey || event.shiftKey) return;
  if (within(".queue-row a")) {
    event.preventDefault();
    open(within(".queue-row"), { push: true });
  } else if (within("[data-back]")) {
    event.preventDefault();
    remember("/", true);
    read(false);
  } else if (within("[data-next]")) move(1);
  else if (within("[data-open]")) $(`#${within("[data-open]").dataset.open}`).showModal();
  else if (within("[data-close]")) within("dialog").close();
});

addEventListener("popstate", async () => {
  if (location.pathname !== "/") await card.open(location.pathname);
  read(location.pathname !== "/");
});

card.changes.addEventListener("shown", ({ detail }) => {
  if (opening <= 1) queue.select(detail.id);
  if (detail.id && detail.status !== "pending") queue.apply(detail);
  $("#spoken").textContent = $(".outcome-line")?.textContent ?? "";
});
card.changes.addEventListener("withdrawn", () => open(null));
card.changes.addEventListener("failed", ({ detail }) => say(detail));
queue.changes.addEventListener("painted", () => {
  remind(queue.rows(), open);
  if (!card.id() && !opening && queue.rows().length) open(queue.rows()[0], { quietly: true });
});

// Staying current: subscribe first, then fetch, so that nothing falls between the two.

function showLink(live) {
  Object.assign($("#link-state"), { textContent: live ? "Live" : "Disconnected" }).dataset.state = live ? "live" : "lost";
  $("#offline").hidden = live;
}

async function catchUp(mine = ++connection) {
  const [fetched] = await Promise.all([queue.refetch(), card.refresh()]);
  if (mine !== connection) return;
  showLink(fetched);
  if (!fetched) setTimeout(() => mine === connection && catchUp(), 2000);
}

listen(
  (event) => {
    const row = queue.apply(event);
    if (row) announce(row, open);
    if (event.type === "ready" || event.type === "resync") catchUp();
    else if (event.id === card.id()) card.refresh();
  },
  (failures) => {
    connection++;
    showLink(false);
    // A refused socket gives no reason. A request does, if the session has ended.
    if (failures % 3 === 0) queue.refetch();
  },
);

// Rejecting several

$("#reject-several form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target, body = new URLSearchParams(new FormData(form));
  for (const id of queue.picked()) body.append("id", id);
  form.closest("dialog").close();
  const answer = await request(form.action, body);
  say(explain(answer));
  if (!answer.ok) return;
  form.reset();
  queue.pick(false);
  queue.refetch({ now: true });
});

// The keyboard

const press = (key) => !card.drafting() && $(`#pane [data-key=${key}]`)?.click();
const keys = {
  j: () => move(1),
  k: () => move(-1),
  a: () => press("a"),
  r: () => (queue.picked().length ? $("#reject-several").showModal() : press("r")),
  e: () => (card.drafting() ? card.focusDraft() : press("e")),
  x: queue.pickCurrent,
  z: () => $(".shot:not([hidden])")?.click(),
  "?": () => $("#shortcuts").showModal(),
};

document.addEventListener("keydown", (event) => {
  // R or E, held down, would otherwise type itself into the box that it has just opened.
  if (event.repeat && event.key === swallowed) return event.preventDefault();
  swallowed = null;
  if (event.metaKey || event.ctrlKey || event.altKey || $("dialog[open]")) return;
  if (event.key === "Escape") return card.putAway();
  const key = event.key?.toLowerCase();
  if (!Object.hasOwn(keys, key) || event.target.matches("input:not([type=checkbox]), textarea, select")) return;
  if (!$("#keys-on").checked || ("arez".includes(key) && !card.onScreen())) return;
  event.preventDefault();
  if (!"jk".includes(key)) {
    swallowed = event.key;
    if (event.repeat) return;
  }
  keys[key]();
});

$("#keys-on").checked = localStorage.getItem(KEYS) !== "off";
$("#keys-on").addEventListener("change", ({ target }) => localStorage.setItem(KEYS, target.checked ? "on" : "off"));
offerNotifications(say);
queue.select(card.id(), { scroll: true });
