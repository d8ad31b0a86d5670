// Keeps the drafts of edits, rejections and answers, whichever card's address the desk has.

import { keep, recall } from "../kept.js";

const carried = new Map(recall("drafts", "desk"));

/** What was being typed on this card before the reload, once: a list of `{kind, fields, open}`. */
export function take(id) {
  const drafts = [carried.get(id) ?? []].flat();
  carried.delete(id);
  return drafts;
}

/** `holders` pairs each card's id with the element that holds its drafts. */
export function save(holders) {
  const all = new Map(carried);
  for (const [id, holder] of holders) {
    if (!holder?.matches("[data-touched]")) continue;
    const forms = [...holder.querySelectorAll(".draft form")];
    all.set(id, forms.map((form) => {
      const fields = [...new FormData(form)].filter(([name]) => name !== "csrfmiddlewaretoken");
      const draft = form.closest(".draft");
      return { kind: draft.dataset.draft, fields, open: !draft.hidden };
    }));
  }
  keep("drafts", [...all], "desk");
}
