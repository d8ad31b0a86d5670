// What someone has typed and not sent, kept in this tab. It outlasts a reload and the end of a
// session, but not Sign out, nor another person's signing in.

const KEY = "nace-kept";
const person = document.querySelector(".account-name")?.textContent;

function stored() {
  const found = JSON.parse(sessionStorage.getItem(KEY));
  return found && found.person === person ? found.items : {};
}

export const recall = (name) => stored()[`${location.pathname} ${name}`];

/** Without a value, forgets it. */
export function keep(name, value) {
  const items = { ...stored(), [`${location.pathname} ${name}`]: value };
  try {
    sessionStorage.setItem(KEY, JSON.stringify({ person, items }));
  } catch {
    sessionStorage.removeItem(KEY); // Too large. An older draft must not come back in its place.
  }
}

if (person && !Object.keys(stored()).length) sessionStorage.removeItem(KEY);

// <textarea id="..." data-keep>
for (const box of document.querySelectorAll("textarea[data-keep]")) {
  box.value ||= recall(box.id) ?? "";
  box.addEventListener("input", () => keep(box.id, box.value));
}
