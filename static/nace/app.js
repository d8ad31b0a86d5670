// What every page needs: times in the reader's zone, the current tab, and a few small behaviours.

import { forgetPost } from "./kept.js";
import "./reader.js";
import "./screenshots.js";

const MINUTE = 60, HOUR = 3600, DAY = 86400;
const absolute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const full = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });

function span(seconds) {
  if (seconds < MINUTE) return `${Math.floor(seconds)} s`;
  if (seconds < HOUR) return `${Math.floor(seconds / MINUTE)} min`;
  if (seconds < 2 * DAY) return `${Math.floor(seconds / HOUR)} h`;
  return `${Math.floor(seconds / DAY)} days`;
}

// <time datetime="..." data-format="ago | left | clock">; with no format, the date and time.
const formats = {
  ago: (date, ahead) => (ahead > -MINUTE ? "just now" : `${span(-ahead)} ago`),
  left: (date, ahead) => (ahead > 0 ? `${span(ahead)} left` : "time is up"),
  clock: (date) => clock.format(date),
};

function showTimes(selector = "time[datetime]:not([title])") {
  for (const element of document.querySelectorAll(selector)) {
    const date = new Date(element.dateTime);
    if (Number.isNaN(date.getTime())) continue;
    const ahead = (date - Date.now()) / 1000;
    const text = (formats[element.dataset.format] ?? absolute.format)(date, ahead);
    if (element.textContent !== text) element.textContent = text;
    element.title ||= full.format(date);
    if (element.dataset.format === "left") element.classList.toggle("soon", ahead < 15 * MINUTE);
  }
}

showTimes();
new MutationObserver(() => showTimes()).observe(document.body, { childList: true, subtree: true });
setInterval(() => showTimes("time[data-format=ago], time[data-format=left]"), 1000);

const current = [...document.querySelectorAll(".nav a, a.account")].find((link) => {
  const prefixes = (link.dataset.also ?? link.pathname).split(" ");
  return location.pathname === link.pathname || prefixes.some((p) => location.pathname.startsWith(p));
});
if (current) {
  current.setAttribute("aria-current", "page");
  current.parentElement.scrollLeft = current.offsetLeft - current.parentElement.clientWidth / 2;
}

// A secret that is not kept comes in the answer to its form.
if (document.querySelector("[data-shown-once]")) forgetPost();

// A fragment that turns out to be the sign-in page means that the session has ended.
document.addEventListener("htmx:beforeSwap", (event) => {
  if (!event.detail.xhr.responseURL.includes("/accounts/login/")) return;
  event.preventDefault();
  location.reload();
});

// <form data-confirm="Sure?"> asks first.
document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// <button data-copy="element-id"> copies that element's text.
document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source);
  await navigator.clipboard?.writeText(source.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
});
