// Carries the drafts of edits, rejections and answers over a reload, in this tab only.

const KEY = "nace-drafts"; // app.js removes it on signing out
const carried = new Map(JSON.parse(sessionStorage.getItem(KEY) ?? "[]"));

/** What was being typed on this card before the reload, once: `{kind, fields}`. */
export function take(id) {
  const draft = carried.get(id);
  carried.delete(id);
  return draft;
}

/** `holders` pairs each card's id with the element that holds its drafts. */
export function save(holders) {
  const all = new Map(carried);
  for (const [id, holder] of holders) {
    const form = holder?.matches("[data-touched]") && holder.querySelector(".draft:not([hidden]) form");
    if (!form) continue;
    const fields = [...new FormData(form)].filter(([name]) => name !== "csrfmiddlewaretoken");
    all.set(id, { kind: form.closest(".draft").dataset.draft, fields });
  }
  try {
    sessionStorage.setItem(KEY, JSON.stringify([...all]));
  } catch {
    sessionStorage.removeItem(KEY); // Too large. An older draft must not come back in its place.
  }
}
