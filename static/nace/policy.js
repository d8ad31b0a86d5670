// The policy editor: sliders, rows that come and go, a replay after each change, and a kept draft.

import { forgetPost, keep, recall } from "./kept.js";

const editor = document.getElementById("editor");
const whatIf = document.getElementById("what-if");

function keepDraft() {
  const fields = [...new FormData(editor)].filter(([name]) => name !== "csrfmiddlewaretoken");
  keep("draft", { fields, search: location.search });
}

/** The server builds the editor again from what was typed. Without `apply`, that changes nothing. */
async function resume({ fields }) {
  const body = new URLSearchParams([...fields, ["csrfmiddlewaretoken", editor.elements.csrfmiddlewaretoken.value]]);
  editor.inert = true;
  const text = await fetch(editor.action, { method: "POST", body }).then((answer) => answer.text(), () => "");
  editor.inert = false;
  const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("editor");
  if (!fresh) return;
  if (fresh.querySelector("#unchanged")) return keep("draft");
  for (const name of ["base", "span"]) editor.elements[name].value = fresh.elements[name].value;
  for (const part of ["#draft", "#what-if"]) editor.querySelector(part).replaceChildren(...fresh.querySelector(part).children);
  document.getElementById("resumed").hidden = false;
  showWhoIsAsked();
}

const left = recall("draft");
if (document.querySelector(".messages .banner-success")) keep("draft");
else if ("posted" in document.body.dataset) {
  keepDraft();
  forgetPost();
} else if (left && ["", left.search].includes(location.search)) resume(left);

document.getElementById("discard").addEventListener("click", () => {
  keep("draft");
  location.replace(location.pathname);
});
editor.addEventListener("submit", keepDraft);

function redraft() {
  keepDraft();
  whatIf.setAttribute("aria-busy", "true");
  whatIf.querySelector("[name=apply], [name=propose]")?.setAttribute("disabled", "");
  whatIf.dispatchEvent(new Event("redraft"));
}

// Only an ask rule names people. What is already typed stays in sight, with its error.
function showWhoIsAsked() {
  for (const rule of editor.querySelectorAll("#rules > li")) {
    const value = (name) => rule.querySelector(`[name=rule_${name}]`).value;
    const typed = value("approvers") !== "1" || ["reviewers", "escalate_after_seconds", "escalate_to"].some(value);
    rule.classList.toggle("asks-nobody", value("action") !== "ask" && !typed);
  }
}
showWhoIsAsked();
editor.addEventListener("change", showWhoIsAsked);

editor.addEventListener("input", ({ target }) => {
  if (whatIf.contains(target)) return keepDraft();
  // The number is what is sent, since a slider would round it to its own steps.
  for (const twin of target.closest(".slider")?.querySelectorAll("input") ?? []) {
    if (twin !== target) twin.value = target.value;
  }
  redraft();
});

editor.addEventListener("click", ({ target }) => {
  if (target.dataset.add) {
    const list = document.getElementById(target.dataset.add);
    list.append(document.getElementById(`new-${list.id}`).content.cloneNode(true));
    list.lastElementChild.querySelector("input").focus();
  } else if ("remove" in target.dataset) {
    target.closest(".panel").querySelector("[data-add]").focus();
    target.closest("li").remove();
    redraft();
  }
});

whatIf.addEventListener("htmx:afterSwap", () => whatIf.removeAttribute("aria-busy"));
for (const failure of ["htmx:sendError", "htmx:responseError"]) {
  whatIf.addEventListener(failure, () => {
    const text = "The replay failed. Your draft is kept: change something to try again.";
    const banner = { className: "panel-body text-bad", textContent: text };
    whatIf.replaceChildren(Object.assign(document.createElement("p"), banner));
    whatIf.removeAttribute("aria-busy");
  });
}
