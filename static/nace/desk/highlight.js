// A button that runs a call is highlighted only while all that it would run is in sight.

import { $ } from "./server.js";

const WHOLE = 0.995; // sizes are rounded, and what this leaves out is padding
const buttons = new Map(); // by the element that has to be in sight
const offered = new WeakSet(); // the buttons that the server highlighted

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting, intersectionRatio } of entries) {
      buttons.get(target)?.classList.toggle("btn-primary", isIntersecting && intersectionRatio >= WHOLE);
    }
  },
  { threshold: WHOLE },
);

export function watchHighlights(pane) {
  const review = $(".draft .diff", pane)?.closest("form");
  const pairs = [
    [$(".arguments", pane), $("#approve", pane)],
    [review, review && $("[data-decides]", review)],
  ];
  observer.disconnect();
  buttons.clear();
  for (const [subject, button] of pairs) {
    if (!subject || !button) continue;
    if (!offered.has(button)) {
      if (!button.classList.contains("btn-primary")) continue;
      button.classList.remove("btn-primary");
      offered.add(button);
    }
    buttons.set(subject, button);
    observer.observe(subject);
  }
}
