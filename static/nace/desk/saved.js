// Carries the drafts of edits, rejections and answers over a reload, in this tab only.

const KEY = "nace-drafts"; // app.js removes it on signing out
const carried = new Map(JSON.parse(sessionStorage.getItem(KEY) ?? "[]"));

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
  try {
    sessionStorage.setItem(KEY, JSON.stringify([...all]));
  } catch {
    sessionStorage.removeItem(KEY); // Too large. An older draft must not come back in its place.
  }
}
