// Colleagues: who else has the card open, and who it can be handed to.

import * as card from "./card.js";
import { $, explain, parse, request } from "./server.js";

const EVERY_MS = 4000; // The server forgets a viewer after twelve seconds.
let shown = null;

async function report() {
  const place = $("[data-viewing]"), token = $("[name=csrfmiddlewaretoken]").value;
  if (!place || !card.onScreen()) return;
  if ($("#decision").dataset.status !== "pending") return $("#viewers").replaceChildren();
  const answer = await request(place.dataset.viewing, new URLSearchParams({ csrfmiddlewaretoken: token }));
  const text = answer.ok ? answer.text : "", label = $("#viewers", place);
  if (label.textContent !== text) label.textContent = text;
}

async function offerCandidates({ target }) {
  if (!target.open || !target.dataset.candidates) return;
  const answer = await request(target.dataset.candidates);
  if (answer.ok) $("select", target).replaceWith(parse(answer.text));
  else card.complain(explain(answer));
}

export function joinTeam() {
  document.addEventListener("toggle", offerCandidates, { capture: true });
  card.changes.addEventListener("shown", ({ detail }) => {
    if (detail.id !== shown) report();
    shown = detail.id;
  });
  setInterval(report, EVERY_MS);
  report();
}
