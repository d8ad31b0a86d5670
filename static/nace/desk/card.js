// The open card: loading it, keeping it current, its drafts, and the guard on deciding.

import { watchHighlights } from "./highlight.js";
import * as saved from "./saved.js";
import { $, UNSURE, explain, parse, request } from "./server.js";

const SEEN_MS = 600; // on screen for this long before it takes a decision
const POLL_MS = 2000;
const pane = $("#pane");
const drafts = new Map(); // by card, so that one survives a look at another
const sent = new WeakMap(); // each live part as the server last sent it
const sending = new WeakMap(); // by card, the button whose request is on its way

let armed = false, arming, polling, loading = false;
let byKey = false; // the browser is acting on a key
let loads = 0, refreshes = 0;

const mac = /Mac|iP/.test(navigator.platform);
export const CHORD = `${mac ? "⌘" : "Ctrl"}+Shift+Enter`;
export const changes = new EventTarget();
export const id = () => $(".card", pane)?.dataset.id ?? null;
const drafting = () => $(".draft:not([hidden])", pane);
export const onScreen = () => pane.offsetParent !== null && !document.hidden;
const status = () => $("#decision")?.dataset.status;

function showGuard() {
  for (const button of pane.querySelectorAll("[data-decides]")) {
    button.ariaDisabled = armed && status() === "pending" ? null : "true";
  }
  if (mac) for (const hint of document.querySelectorAll(".chord")) hint.textContent = "⌘ Shift Enter";
  watchHighlights(pane);
}

/** Why no card takes a decision at present, if none does. */
function unavailable() {
  if (loading) return "The card was still loading.";
  if (!id() || !onScreen()) return "No card is open.";
  if (status() !== "pending") return `This card no longer waits. ${$(".outcome-line strong", pane).textContent}`;
  return null;
}

const notOffered = (otherwise) => $("#decision > p.muted")?.textContent ?? otherwise;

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

export function complain(text) {
  Object.assign($("#problem") ?? {}, { textContent: text, hidden: !text });
}

/** On the card, unless it is about to be replaced and would take the words with it. */
function report(text) {
  if (text && loading) changes.dispatchEvent(new CustomEvent("failed", { detail: text }));
  else complain(text);
}

function settle() {
  clearTimeout(polling);
  if ($("[data-under-way]", pane)) polling = setTimeout(refresh, POLL_MS);
  showGuard();
  changes.dispatchEvent(new CustomEvent("shown", { detail: { id: id(), status: status() } }));
}

function adopt() {
  for (const part of pane.querySelectorAll("[data-live]")) sent.set(part, version(part));
  $(".dock", pane)?.removeAttribute("inert"); // Until this script runs, nothing guards the buttons.
  if (drafts.has(id()) && status() === "pending") $("#drafts").replaceWith(drafts.get(id()));
  drafts.delete(id());
  if (status() === "pending") saved.take(id()).forEach(resume);
  rearm();
  settle();
}

/** Fills a draft in as it was before a reload. One that was put away stays away. */
async function resume({ kind, fields, open }) {
  const draft = $(`[data-draft=${kind}]`, pane), typed = new URLSearchParams(fields);
  if (!draft) return;
  draft.parentElement.dataset.touched = "";
  if (draft.dataset.source) {
    // The server builds the form of an edit or an answer again from what was typed. That step decides nothing.
    typed.set("step", typed.get("mode"));
    typed.set("csrfmiddlewaretoken", $("[name=csrfmiddlewaretoken]").value);
    const problem = await load(draft, typed);
    if (problem) return draft.isConnected && complain(problem);
  } else {
    for (const box of draft.querySelectorAll("textarea, select")) box.value = typed.get(box.name) ?? "";
    for (const radio of draft.querySelectorAll("[type=radio]")) radio.checked ||= typed.get(radio.name) === radio.value;
  }
  if (open) reveal(draft);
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

/** Whether an edit or an answer was refused, so that the card waits again, with new drafts. */
function cameBack(card, latest) {
  if (!$(".draft", latest)) return false;
  if (!$(".draft", card)) return true;
  if ($("#drafts[data-touched]", card)) return false;
  return status() !== "pending" || Boolean($("[data-returned]", latest) && !$("[data-returned]", card));
}

/** Updates the parts that can change, and leaves the evidence, the scroll and any draft alone. */
export async function refresh() {
  const card = $(".card", pane), mine = ++refreshes;
  if (!card) return;
  const answer = await request(`${card.dataset.url}?part=card`);
  if (mine !== refreshes || !card.isConnected || loading) return;
  if (answer.status === 404) return changes.dispatchEvent(new Event("withdrawn"));
  const latest = answer.ok ? parse(answer.text) : null;
  // Nobody may approve arguments that they have not seen, so an edit brings the whole card anew.
  const edited = latest && latest.dataset.revision !== card.dataset.revision && $("#decision", latest).dataset.status === "pending";
  if (edited || (latest && cameBack(card, latest))) {
    pane.replaceChildren(latest);
    adopt();
    return drafting() && enter(drafting());
  }
  // Once the outcome is known, a doubt about whether a decision arrived is out of date.
  if (latest && $("#decision", latest).dataset.status !== "pending" && $("#problem").textContent === UNSURE) complain("");
  for (const fresh of latest?.querySelectorAll("[data-live]") ?? []) {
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

function reveal(draft) {
  for (const other of draft.parentElement.children) other.hidden = other !== draft;
  draft.parentElement.dataset.touched = "";
  complain("");
  enter(draft);
}

/** Resolves to an explanation if the server did not give the draft's form. */
async function load(draft, typed) {
  const answer = await request(draft.dataset.source, typed);
  if (!draft.isConnected) return "Another card was opened.";
  if (answer.isText || ![200, 422].includes(answer.status)) return explain(answer);
  draft.replaceChildren(parse(answer.text));
}

/** Resolves to an explanation if the draft could not be shown. */
async function showDraft(kind) {
  const draft = $(`[data-draft=${kind}]`, pane);
  const problem = draft.dataset.source && !draft.children.length && (await load(draft));
  return problem || reveal(draft);
}

/** Opens a draft, or resolves to why it can't. On a question, to edit is to go to the answer. */
export async function start(kind) {
  if (unavailable()) return unavailable();
  const answer = $("[data-draft=answer][data-source]", pane);
  if (answer && kind === "edit") return enter(answer);
  if ($(`[data-starts=${kind}]`, pane) && $(`[data-draft=${kind}]`, pane)) return showDraft(kind);
  if (kind === "reject" && $("[data-draft=respond]", pane)) return showDraft("respond");
  return notOffered(`This card can’t be ${kind === "edit" ? "edited" : "rejected"}.`);
}

/** Picks a numbered option in the group that has the focus, and moves on to the next group. */
export function choose(digit) {
  const group = document.activeElement.closest("[data-numbered]") ?? $("[data-numbered]", pane);
  const option = !unavailable() && group && $(`[aria-keyshortcuts="${digit}"]`, group);
  if (!option) return false;
  option.click();
  $("input", group.nextElementSibling ?? option.parentElement).focus();
  return true;
}

/** Presses the button that lets the run go on, or returns why not. */
export function proceed() {
  if (unavailable()) return unavailable();
  const button = drafting() ? $(".form-actions button", drafting()) : $("#approve");
  if (!button) return notOffered("This call can’t be approved as it is.");
  if ("rejects" in button.dataset) return "A rejection is open. Enter sends it, and Esc puts it away.";
  byKey = false;
  button.form.requestSubmit(button);
}

export function putAway() {
  const draft = drafting();
  if (!draft) return;
  draft.hidden = draft.dataset.draft !== "answer";
  complain("");
  rearm();
  ($(`[data-starts=${draft.dataset.draft}]`) ?? $("#headline")).focus({ preventScroll: true });
}

/** Why a press of this button must not go through, if it must not. */
function objection(button, card) {
  if (sending.has(card)) return "The last request was still on its way.";
  if (!("decides" in button.dataset)) return null;
  if (unavailable()) return unavailable();
  // Enter and Space are part of prose, and a Tab can leave the focus anywhere.
  if (byKey && !("rejects" in button.dataset)) return `Click “${button.firstChild.textContent.trim()}”, or press ${CHORD}.`;
  return armed ? null : "This had only just appeared. Look it over, then try again.";
}

for (const type of ["keydown", "keypress", "keyup"]) {
  addEventListener(type, () => {
    byKey = true;
    setTimeout(() => (byKey = false));
  }, { capture: true });
}
addEventListener("pointerup", () => (byKey = false), { capture: true });

pane.addEventListener("submit", async (event) => {
  event.preventDefault();
  const card = $(".card", pane), { target: form } = event;
  const submitter = event.submitter ?? $(".form-actions button, button", form);
  if (sending.get(card) === submitter) return;
  const why = objection(submitter, card);
  if (why) return report(`Nothing was sent. ${why}`);
  sending.set(card, submitter);
  await send(card, form, submitter).finally(() => sending.delete(card));
});

async function send(card, form, submitter) {
  const draft = form.closest(".draft");
  const url = submitter.getAttribute("formaction") ?? form.getAttribute("action");
  const body = new URLSearchParams(new FormData(form, submitter));
  if (card.dataset.revision) body.set("revision", card.dataset.revision);
  const answer = await request(url, body);
  const isForm = draft && !answer.isText && [200, 422].includes(answer.status);
  if (isForm) draft.replaceChildren(parse(answer.text));
  if (!card.isConnected) {
    // The reviewer has moved on, and must still hear that it did not go through.
    const detail = isForm ? "The card that you left did not take that. Its form says why." : explain(answer);
    if (!answer.ok) changes.dispatchEvent(new CustomEvent("failed", { detail }));
    return;
  }
  complain(isForm || answer.ok ? "" : explain(answer));
  if (isForm) {
    rearm(); // The second click of a double click would land on the next step's button.
    return enter(draft);
  }
  if (answer.ok && !("aside" in form.dataset)) {
    armed = false;
    $("#drafts").replaceChildren();
    $("#headline").focus({ preventScroll: true });
  }
  const problem = $("#problem").textContent;
  await refresh();
  const stands = problem !== UNSURE || status() === "pending";
  if (problem && stands && id() === card.dataset.id) complain(problem); // The card may have come anew.
}

pane.addEventListener("click", ({ target }) => {
  const kind = target.closest("[data-starts]")?.dataset.starts;
  if (kind) start(kind).then(report);
  else if (target.closest("[data-put-away]")) putAway();
});
pane.addEventListener("change", ({ target }) => {
  if (target.matches("[data-numbered] select")) $("input", target.parentElement).checked = true;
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
