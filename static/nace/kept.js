// What someone has typed and not sent, kept in this tab. It outlasts a reload and the end of a
// session, but not Sign out, nor another person's signing in.

const KEY = "nace-kept";
const person = document.querySelector(".account-name")?.textContent;

function stored() {
  const found = JSON.parse(sessionStorage.getItem(KEY));
  return found && found.person === person ? found.items : {};
}

export const recall = (name, page = location.pathname) => stored()[`${page} ${name}`];

/** Without a value, forgets it. */
export const keep = (name, value, page = location.pathname) => store(`${page} ${name}`, value);

let signingOut = false; // The desk saves its drafts as the page goes.
addEventListener("submit", ({ target }) => (signingOut = target.matches("[action$='/logout/']")));

function store(key, value) {
  if (signingOut) return;
  const items = { ...stored(), [key]: value };
  try {
    sessionStorage.setItem(KEY, JSON.stringify({ person, items }));
  } catch {
    sessionStorage.removeItem(KEY); // Too large. An older draft must not come back in its place.
  }
}

if (person && !Object.keys(stored()).length) sessionStorage.removeItem(KEY);

// <form id="..." data-keep>. A form that was sent is forgotten, unless it was refused or led to the sign-in page.
const posted = "posted" in document.body.dataset;
const SENT = "nace-sent";
const sent = sessionStorage.getItem(SENT);
sessionStorage.removeItem(SENT);
if (sent && person && !posted) store(sent);

/** On the answer to a form, Back and reload then fetch the page, where a browser would show an error. */
export const forgetPost = () => history.replaceState(null, "", location.href);

const CONTROLS = "textarea, select, input:not([type=hidden], [type=password], [type=file])";
const isCheckable = (control) => ["checkbox", "radio"].includes(control.type);
const nameOf = (control) => (isCheckable(control) ? `${control.name}=${control.value}` : control.name);
const chosen = (select, key) => [...select.options].filter((each) => each[key]).map((each) => each.value);

/** What the server put in a control, and what it holds now. */
function states(control) {
  if (isCheckable(control)) return [control.defaultChecked, control.checked];
  if (!control.options) return [control.defaultValue, control.value];
  const given = chosen(control, "defaultSelected");
  return [given.length || control.multiple ? given : [control.options[0]?.value], chosen(control, "selected")];
}

function fill(control, value) {
  if (control.options) for (const option of control.options) option.selected = value.includes(option.value);
  else control[isCheckable(control) ? "checked" : "value"] = value;
  control.closest("details")?.setAttribute("open", "");
}

function offerToDiscard(form, name) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const banner = make("p", { className: "banner banner-info", role: "status", textContent: "This is what you typed and did not send. " });
  const onclick = () => (form.reset(), keep(name), banner.remove());
  banner.append(make("button", { type: "button", className: "btn btn-sm", textContent: "Discard it", onclick }));
  (form.querySelector(":scope > .form") ?? form).prepend(banner);
}

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
for (const form of document.querySelectorAll("form[data-keep]")) {
  const name = `${location.search} ${form.getAttribute("id")}`, controls = () => [...form.querySelectorAll(CONTROLS)];
  // A value that has been saved or changed since is newer than the draft.
  const left = new Map(recall(name));
  const refused = posted && sent === `${location.pathname} ${name}`;
  if (refused) forgetPost();
  const resumed = controls().filter((each) => !posted && same(left.get(nameOf(each))?.[0], states(each)[0]));
  for (const control of resumed) fill(control, left.get(nameOf(control))[1]);
  if (resumed.length) offerToDiscard(form, name);
  form.addEventListener("input", () => {
    // A refused form comes back with what was typed in the place of what is saved.
    const saved = (each) => (refused && left.has(nameOf(each)) ? left.get(nameOf(each)) : states(each))[0];
    keep(name, controls().map((each) => [nameOf(each), [saved(each), states(each)[1]]]).filter(([, both]) => !same(...both)));
  });
  form.addEventListener("submit", () => sessionStorage.setItem(SENT, `${location.pathname} ${name}`));
}
