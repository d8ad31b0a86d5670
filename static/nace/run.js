// Keeps a run's page up to date, and shows the model's text while it is written.

import { $, listen, parse, request } from "./desk/server.js";

const REST_MS = 200; // between fetches, so that a busy run costs the server little
const draft = $("#draft"), written = $(".string", draft);
const sources = new WeakMap(); // each element's HTML as the server sent it
let fetching = false, stale = false, draftId;

/** Leaves alone what has not changed, with its selection, focus and open folds. */
function update(old, fresh) {
  const source = fresh.outerHTML;
  if (old && sources.get(old) === source) return old;
  const folds = fresh.querySelectorAll("details");
  old?.querySelectorAll("details").forEach((fold, n) => folds[n]?.toggleAttribute("open", fold.open));
  sources.set(fresh, source);
  old?.replaceWith(fresh);
  return fresh;
}

function updateTimeline(fresh) {
  const list = $("#timeline"), answers = () => [...list.querySelectorAll("[data-role=assistant]")];
  const lastAnswer = answers().at(-1)?.id;
  const items = [...fresh.children].map((item) => update(document.getElementById(item.id), item));
  for (const item of [...list.children]) if (!items.includes(item)) item.remove();
  items.forEach((item, n) => list.children[n] === item || list.insertBefore(item, list.children[n] ?? null));
  const saved = answers().at(-1);
  // The next message may have begun before this one's saved form arrived.
  const replaced = saved?.id !== lastAnswer && saved?.textContent.includes(written.textContent.slice(0, 200));
  if (replaced || $("#run").dataset.status !== "running") clearDraft();
}

function clearDraft() {
  draft.hidden = true;
  written.textContent = "";
}

/** Follows the end of the page, unless the reader has scrolled away from it. */
function following(change) {
  const page = document.documentElement;
  const atEnd = scrollY > 0 && page.scrollHeight - scrollY - innerHeight < 80;
  change();
  if (atEnd) scrollTo(0, page.scrollHeight);
}

async function refresh() {
  stale = true;
  if (fetching) return;
  fetching = true;
  while (stale) {
    stale = false;
    const { id, since } = $("#run").dataset;
    const { ok, status, text } = await request(`/runs/${id}/live/?${new URLSearchParams({ since })}`);
    if (status === 404) return location.reload();
    if (ok) following(() => show(parse(text)));
    stale ||= !ok;
    await new Promise((done) => setTimeout(done, ok ? REST_MS : 10 * REST_MS));
  }
  fetching = false;
}

function show(page) {
  for (const part of ["#run", "#ungated", "#ending", "#facts"]) update($(part), $(part, page));
  updateTimeline($("#timeline", page));
  $("#follow-up")?.toggleAttribute("hidden", Boolean($("#run").dataset.active));
}

function write({ id, text }) {
  if (id !== draftId) clearDraft();
  draftId = id;
  draft.hidden = false;
  written.append(text);
}

listen(
  (event) => {
    $("#offline").hidden = true;
    if (event.type === "text") following(() => write(event));
    else if (event.type !== "beat") refresh();
  },
  (failures) => {
    $("#offline").hidden = failures === 0;
    refresh(); // which finds out if the session or the access has ended
  },
  `/ws/runs/${$("#run").dataset.id}/`,
);

// A long conversation opens at its end.
if ($("#timeline").offsetHeight > 2 * innerHeight && !location.hash) $("#timeline").lastElementChild.scrollIntoView();
