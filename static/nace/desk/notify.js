// Browser notifications, while the tab is not in front. They name the agent and the tool only.

import { $ } from "./server.js";

const KEY = "nace-notify";
const BURST_MS = 1000;
const REMIND_MS = 5 * 60_000;
const button = $("#notify");
const reminded = new Set();
const arrived = [];

const isOn = () => window.Notification?.permission === "granted" && localStorage.getItem(KEY) === "on";
const describe = (row) => `${$(".row-agent", row).textContent}: ${$(".row-name", row).textContent}`;

function show(tag, title, rows, open) {
  if (!isOn() || document.hasFocus()) return;
  // One tag for all tabs, so that two open inboxes don't say it twice.
  const body = [...new Set(rows.map(describe))].slice(0, 3).join("\n");
  new Notification(title, { body, tag: `${tag}-${rows[0].dataset.id}` }).onclick = () => {
    window.focus();
    open(rows[0]);
  };
}

export function announce(row, open) {
  if (arrived.push(row) > 1) return;
  setTimeout(() => {
    const rows = arrived.splice(0);
    const title = rows.length > 1 ? `${rows.length} new cards need a decision` : "A new card needs a decision";
    $("#spoken").textContent = `${title}. ${describe(rows[0])}`;
    show("new", title, rows, open);
  }, BURST_MS);
}

export function remind(rows, open) {
  const due = rows.filter((row) => {
    const deadline = $("time[data-format=left]", row)?.dateTime;
    return deadline && new Date(deadline) - Date.now() < REMIND_MS && !reminded.has(row.dataset.id);
  });
  if (!due.length || document.hasFocus()) return;
  due.forEach((row) => reminded.add(row.dataset.id));
  show("due", due.length > 1 ? `${due.length} calls are about to expire` : "A call is about to expire", due, open);
}

export function offerNotifications(say) {
  button.hidden = !window.Notification;
  button.ariaPressed = String(isOn());
  button.addEventListener("click", async () => {
    const wanted = !isOn();
    if (wanted) await Notification.requestPermission();
    localStorage.setItem(KEY, wanted ? "on" : "off");
    button.ariaPressed = String(isOn());
    if (wanted && !isOn()) say("This browser blocks notifications from this site. Allow them in its site settings.");
    else say(wanted ? "You will be notified while this tab is in the background." : "Notifications are off.");
  });
}
