// Joins the queue, the card, the socket and the keyboard.

import * as card from "./card.js";
import { listenToKeys } from "./keys.js";
import { announce, offerNotifications, remind } from "./notify.js";
import * as queue from "./queue.js";
import { $, explain, listen, request } from "./server.js";
import { offerSeveral } from "./several.js";
import { joinTeam } from "./team.js";

let toasting, opening = 0, connection = 0;
let awaited = null; // the card that the reviewer asked for, until it is there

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
function open(row, { quietly = false, push = false } = {}) {
  const mine = show(row, quietly, push).finally(() => awaited === mine && (awaited = null));
  awaited = quietly || !row ? null : mine;
}

/** Resolves to whether that card is now open. */
async function show(row, quietly, push) {
  const path = row ? $("a", row).pathname : "/";
  queue.select(row?.dataset.id ?? null, { scroll: !quietly && !push });
  opening++;
  const problem = await card.open(path, { focus: !quietly });
  opening--;
  if (problem && !quietly) say(problem);
  if (problem || quietly || card.id() !== (row?.dataset.id ?? null)) return false;
  remember(path, push);
  if (document.body.classList.contains("reading") !== Boolean(row)) read(Boolean(row));
  return true;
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
  } else if (within("[data-card]")) {
    const row = queue.rows().find((each) => each.dataset.id === within("[data-card]").dataset.card);
    if (row) event.preventDefault();
    if (row) open(row, { push: true });
  } else if (within("[data-back]")) {
    event.preventDefault();
    remember("/", true);
    read(false);
  } else if (within("[data-next]")) move(1);
  else if (within("[data-open]")) $(`#${within("[data-open]").dataset.open}`).showModal();
  else if (within("[data-close]")) within("dialog").close();
});

addEventListener("popstate", async () => {
  const { href, pathname, hash } = location;
  if (hash) return; // The link that skips to the content.
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  await queue.followAddress();
  if (href !== location.href) return;
  // "/" shows the first card, as it does on a reload.
  if (pathname === "/") await show(queue.rows()[0], true);
  else say((await card.open(pathname)) ?? "");
  if (href === location.href) read(pathname !== "/");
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
    if (row && (!event.changed || (queue.isMine(row) && event.id !== card.id()))) announce(row, open);
    if (event.type === "ready" || event.type === "resync") catchUp();
    else if (event.id === card.id() || (event.id && $(`[data-card="${event.id}"]`))) card.refresh();
  },
  (failures) => {
    connection++;
    showLink(false);
    // A refused socket gives no reason. A request does, if the session has ended.
    if (failures % 3 === 0) queue.refetch();
  },
);

offerSeveral(say);
listenToKeys({ move, awaited: () => awaited, say });
offerNotifications(say);
joinTeam();
queue.select(card.id(), { scroll: true });
