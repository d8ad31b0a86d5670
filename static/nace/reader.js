// For every page, the admin's too: the reader's time zone, and one action for a double click.

const zoneCookie = `nace_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
const hasCookie = () => document.cookie.split("; ").includes(zoneCookie);
if (!hasCookie()) {
  const secure = location.protocol === "https:" ? "; secure" : "";
  document.cookie = `${zoneCookie}; path=/; max-age=31536000; samesite=lax${secure}`;
  // <p data-zone="UTC"> marks a page that the server worked out for one zone.
  const used = document.querySelector("[data-zone]")?.dataset.zone;
  if (used && hasCookie() && zoneCookie !== `nace_zone=${used}`) location.reload();
}

// The second click would land on whatever has taken the button's place: Release, after Claim.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button, input");
  if (event.detail > 1 && button?.type === "submit" && button.form?.method === "post") event.preventDefault();
});

// Sending a form again would drop the first answer, which may hold a secret that is shown once.
const PATIENCE_MS = 30_000;
let onItsWay = null;
addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  const action = event.submitter?.formAction ?? event.target.getAttribute("action");
  const sent = `${action} ${new URLSearchParams(new FormData(event.target, event.submitter))}`;
  if (onItsWay?.sent === sent && event.timeStamp - onItsWay.at < PATIENCE_MS) event.preventDefault();
  else onItsWay = { sent, at: event.timeStamp };
});
addEventListener("pageshow", () => (onItsWay = null));

// What kept.js holds must not outlast Sign out.
addEventListener("submit", ({ target }) => target.matches("[action$='/logout/']") && sessionStorage.removeItem("nace-kept"));
