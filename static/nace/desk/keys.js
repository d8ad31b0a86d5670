// The keyboard. Letters move about and open drafts, and only a chord lets a run go on.

import * as card from "./card.js";
import * as queue from "./queue.js";
import { $ } from "./server.js";
import { openSeveral } from "./several.js";
import * as tray from "./tray.js";

const SETTING = "nace-keys";
const FIELD = "input:not([type=checkbox], [type=radio]), textarea, .draft select";
const enabled = $("#keys-on");
let swallowed = null;

// Not Ctrl+Enter, which people press to send what they typed. Not Alt, which types letters on a Mac
// and, as AltGr, elsewhere. And no letter: browsers have taken those, and layouts move them.
const isChord = (event) =>
  event.key === "Enter" && event.shiftKey && (event.ctrlKey || event.metaKey) && !event.altKey && !event.isComposing;

function isText({ key = "", ctrlKey, altKey, metaKey }) {
  if (key === "Dead" || key === "Process") return true;
  if ([...key].length !== 1 || key === " " || metaKey) return false;
  return altKey ? ctrlKey || !/\w/.test(key) : !ctrlKey;
}

const leaveFilters = () => ((card.onScreen() && $("#headline")) || $("#main")).focus({ preventScroll: true });

/** `awaited` gives the promise of a card that the reviewer asked for and that is not there yet. */
export function listenToKeys({ move, awaited, say }) {
  async function draft(kind) {
    const loading = awaited();
    const wanted = tray.hold();
    const opened = loading ? await loading : true;
    if (!wanted()) return;
    const refusal = opened ? await card.start(kind) : "That card did not open.";
    if (!wanted()) return;
    if (refusal) tray.open(refusal);
    else if (tray.handOver()) card.complain("Nothing was sent, because the form was not there yet. What you typed is in it.");
  }

  const shortcuts = {
    j: () => move(1),
    k: () => move(-1),
    r: () => (queue.picked().length ? openSeveral() : draft("reject")),
    e: () => draft("edit"),
    x: queue.pickCurrent,
    z: () => card.onScreen() && $(".shot:not([hidden])")?.click(),
    "/": () => $("#filters select").focus(),
    "?": () => $("#shortcuts").showModal(),
  };

  function chord(event) {
    event.preventDefault();
    if (event.repeat) return;
    const dialog = $("dialog[open]");
    dialog?.close();
    const refusal = dialog ? "A dialog was covering the card." : card.proceed();
    if (refusal) say(`Nothing was sent. ${refusal}`);
  }

  function text(event) {
    const dialog = $("dialog[open]");
    if (dialog && $("textarea", dialog)) return $("textarea", dialog).focus();
    dialog?.close();
    const key = event.key.toLowerCase();
    if (!enabled.checked) return event.target.matches("select") || tray.open("Shortcuts are off, and no field had the focus.");
    if (/^\d$/.test(key) && !event.ctrlKey && !event.altKey && card.choose(key)) return event.preventDefault();
    if (!Object.hasOwn(shortcuts, key) || event.ctrlKey || event.altKey) {
      return tray.open(`No field had the focus. Press Esc, then R to reject or ${card.CHORD} to approve.`);
    }
    event.preventDefault();
    if (!"jk".includes(key)) {
      swallowed = event.key;
      if (event.repeat) return;
    }
    shortcuts[key]();
  }

  function pressed(event) {
    // R or E, held down, would otherwise type itself into the box that it has just opened.
    if (event.repeat && event.key === swallowed) return event.preventDefault();
    swallowed = null;
    if (tray.isOpen() || isChord(event)) {
      event.stopPropagation();
      return tray.isOpen() ? tray.take(event) : chord(event);
    }
    if (event.target.closest("#filters") && ["Escape", "Enter"].includes(event.key)) {
      event.preventDefault();
      leaveFilters();
    } else if (event.key === "Escape" && !event.isComposing && !$("dialog[open]")) card.putAway();
    else if (isText(event) && !event.target.matches(FIELD)) text(event);
  }

  document.addEventListener("keydown", pressed, { capture: true });
  // Arrow keys change a filter at each step, so only a choice by pointer gives the keys back at once.
  let byPointer = false;
  $("#filters").addEventListener("pointerdown", () => (byPointer = true));
  $("#filters").addEventListener("keydown", () => (byPointer = false));
  $("#filters").addEventListener("change", () => byPointer && leaveFilters());
  enabled.checked = localStorage.getItem(SETTING) !== "off";
  enabled.addEventListener("change", () => localStorage.setItem(SETTING, enabled.checked ? "on" : "off"));
}
