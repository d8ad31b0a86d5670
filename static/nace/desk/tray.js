// A box that catches typing which has no field to go to, so that it is neither lost nor taken for
// shortcuts. While it is open, it gets every key.

import { $ } from "./server.js";

const tray = $("#tray"), box = $("textarea", tray);
let cameFrom, opened = 0, entered = false;

export const isOpen = () => !tray.hidden;

export function open(why) {
  if (tray.hidden) {
    cameFrom = document.activeElement;
    box.value = "";
    entered = false;
  }
  opened++;
  $("#tray-why").textContent = why;
  tray.classList.remove("holding");
  tray.hidden = false;
  box.focus({ preventScroll: true });
}

function close() {
  opened++;
  box.blur(); // Hidden, it would still get keys until the next frame.
  tray.hidden = true;
}

/** Keeps what is typed for a form that is on its way. Returns a test of whether it is still wanted. */
export function hold() {
  open("Waiting for the card. What you type is kept for it.");
  tray.classList.add("holding");
  const mine = opened;
  return () => mine === opened;
}

/** Moves the text to the field that has the focus. True if Enter was pressed meanwhile. */
export function handOver() {
  const field = document.activeElement;
  if (box.value && (field === box || typeof field.selectionStart !== "number")) {
    open("The form is open, but this text had no field to go to.");
    return false;
  }
  if (box.value) field.setRangeText(box.value, field.selectionStart, field.selectionEnd, "end");
  close();
  return entered;
}

export function take(event) {
  if (event.isComposing) return;
  if (event.key === "Escape") {
    close();
    return (cameFrom?.isConnected ? cameFrom : $("#headline"))?.focus({ preventScroll: true });
  }
  box.focus({ preventScroll: true });
  if (event.key === "Enter" || event.key === "Tab") event.preventDefault();
  entered ||= event.key === "Enter";
}

document.addEventListener("pointerdown", ({ target }) => tray.contains(target) || close());
// Assistive tools click without a pointer.
document.addEventListener("click", ({ target, isTrusted }) => !isTrusted || tray.contains(target) || close());
