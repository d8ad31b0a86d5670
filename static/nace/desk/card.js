// The open card: loading it, keeping it current, its drafts, and the guard on deciding.

import * as saved from "./saved.js";
import { $, explain, parse, request } from "./server.js";

const SEEN_MS = 600; // on screen for this long before it takes a decision
const POLL_MS = 2000;
const pane = $("#pane");
const drafts = new Map(); // by card, so that one survives a look at another
const sent = new WeakMap(); // each live part as the server last sent it

let armed = false, arming, polling, loading = false, sending = false;
let loads = 0, refreshes = 0;

export const changes = new EventTarget();
export const id = () => $(".card", pane)?.dataset.id ?? null;
export const drafting = () => $(".draft:not([hidden])", pane);
export const onScreen = () => pane.offsetParent !== null && !document.hidden;
const status = () => $("#decision")?.dataset.status;

function showGuard() {
  for (const button of pane.querySelectorAll("[data-decides]")) {
    button.ariaDisabled = armed && status() === "pending" ? null : "true";
  }
}

export function rearm() {
  clearTimeout(arming);
  armed = false;
  showGuard();
  if (loading || !onScreen()) return;
  arming = setTimeout(async () => {
    const mine = arming;
    // The screenshot is part of what has to be seen.
    await $(".shot:not([hidden]) img", pane)?.decode().catch(() => {});
    if (mine !== arming || loading || !onScreen()) return;
    armed = true;
    showGuard();
  }, SEEN_MS);
}

function complain(text) {
  Object.assign($("#problem") ?? {}, { textContent: text, hidden: !text });
}

function settle() {
  clearTimeout(polling);
  if ($("[data-under-way]", pane)) polling = setTimeout(refresh, POLL_MS);
  showGuard();
  changes.dispatchEvent(new CustomEvent("shown", { detail: { id: id(), status: status() } }));
}

function adopt() {
  for (const part of pane.querySelectorAll("[data-live]")) sent.set(part, version(part));
  if (drafts.has(id()) && status() === "pending") $("#drafts").replaceWith(drafts.get(id()));
  drafts.delete(id());
  const carried = saved.take(id());
  if (carried && $(`[data-starts=${carried.kind}], [data-draft=answer][data-source]`, pane)) resume(carried);
  rearm();
  settle();
}

function resume({ kind, fields }) {
  const sent = new URLSearchParams(fields);
  if (kind === "reject") $("#reject-message").value = sent.get("message");
  // The server builds the form of an edit or an answer again from what was typed. That step decides nothing.
  sent.set("step", sent.get("mode"));
  sent.set("csrfmiddlewaretoken", $("[name=csrfmiddlewaretoken]", pane).value);
  start(kind, sent);
}

// Each rendering masks the CSRF token afresh, which is no reason to replace a part.
const version = (part) => part.outerHTML.replace(/name="csrfmiddlewaretoken" value="\w+"/g, "");

/** Resolves to an explanation if the card could not be loaded. */
export async function open(url, { focus = false } = {}) {
  const mine = ++loads;
  loading = true;
  rearm();
  const answer = await request(`${url}?part=card`);
  if (mine !== loads) return null;
  loading = false;
  if (!answer.ok) {
    rearm();
    settle();
    return answer.status === 404 ? explain(answer) : "That card could not be loaded.";
  }
  if ($("#drafts[data-touched]") && status() === "pending") drafts.set(id(), $("#drafts"));
  pane.replaceChildren(parse(answer.text));
  adopt();
  if (focus) $("#headline")?.focus({ preventScroll: true });
  return null;
}

/** Updates the parts that can change, and leaves the evidence, the scroll and any draft alone. */
export async function refresh() {
  const card = $(".card", pane), mine = ++refreshes;
  if (!card) return;
  const answer = await request(`${card.dataset.url}?part=card`);
  if (mine !== refreshes || !card.isConnected || loading) return;
  if (answer.status === 404) return changes.dispatchEvent(new Event("withdrawn"));
  for (const fresh of answer.ok ? parse(answer.text).querySelectorAll("[data-live]") : []) {
    const old = document.getElementById(fresh.id);
    if (sent.get(old) === version(fresh)) continue;
    const focused = old.contains(document.activeElement);
    sent.set(fresh, version(fresh));
    old.replaceWith(fresh);
    if (focused) $("[tabindex='-1']", fresh)?.focus({ preventScroll: true });
  }
  settle();
}

function enter(draft) {
  const first = ["[aria-invalid]", "[data-focus]", "input:not([type=hidden]), select, textarea"];
  first.map((selector) => $(selector, draft)).find(Boolean)?.focus();
  showGuard();
}

async function start(kind, typed) {
  const draft = $(`[data-draft=${kind}]`, pane);
  if (draft.dataset.source && (typed || !draft.children.length)) {
    const answer = await request(draft.dataset.source, typed);
    if (!draft.isConnected) return;
    if (answer.isText || ![200, 422].includes(answer.status)) return complain(explain(answer));
    draft.replaceChildren(parse(answer.text));
  }
  for (const other of draft.parentElement.children) other.hidden = other !== draft;
  draft.parentElement.dataset.touched = "";
  enter(draft);
}

export function putAway() {
  const draft = drafting();
  if (!draft) return;
  draft.hidden = draft.dataset.draft !== "answer";
  complain("");
  rearm();
  ($(`[data-starts=${draft.dataset.draft}]`) ?? $("#headline")).focus({ preventScroll: true });
}

export function focusDraft() {
  enter(drafting());
}

pane.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { target: form, submitter } = event;
  if (sending || submitter.ariaDisabled === "true") return;
  const card = $(".card", pane), draft = form.closest(".draft");
  const url = submitter.getAttribute("formaction") ?? form.getAttribute("action");
  sending = true;
  const answer = await request(url, new URLSearchParams(new FormData(form, submitter)));
  sending = false;
  const isForm = draft && !answer.isText && [200, 422].includes(answer.status);
  if (isForm) draft.replaceChildren(parse(answer.text));
  if (!card.isConnected) {
    // The reviewer has moved on, and must still hear that it did not go through.
    if (!isForm && !answer.ok) changes.dispatchEvent(new CustomEvent("failed", { detail: explain(answer) }));
    return;
  }
  complain(isForm || answer.ok ? "" : explain(answer));
  if (isForm) {
    rearm(); // The second click of a double click would land on the next step's button.
    return enter(draft);
  }
  if (answer.ok) {
    armed = false;
    $("#drafts").replaceChildren();
    $("#headline").focus({ preventScroll: true });
  }
  await refresh();
});

pane.addEventListener("click", ({ target }) => {
  const kind = target.closest("[data-starts]")?.dataset.starts;
  if (kind && !loading) start(kind);
  else if (target.closest("[data-put-away]")) putAway();
});
pane.addEventListener("input", () => ($("#drafts").dataset.touched = ""));
pane.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  const sends = "enterSends" in event.target.dataset ? !event.shiftKey : event.ctrlKey || event.metaKey;
  const writing = event.target.matches("textarea");
  // A held Enter must not press on through whatever gets the focus next.
  if ((writing && sends) || (event.repeat && !writing)) event.preventDefault();
  if (writing && sends && !event.repeat) event.target.form.requestSubmit($(".form-actions button", event.target.form));
});
const save = () => saved.save([...drafts, [id(), status() === "pending" ? $("#drafts") : null]]);
addEventListener("pagehide", save);
document.addEventListener("visibilitychange", save); // A phone may drop a hidden tab without a word.
document.addEventListener("visibilitychange", rearm);
matchMedia("(max-width: 52rem)").addEventListener("change", rearm);

adopt();
