// The dialog that rejects several calls. It sends exactly those that it lists.

import * as queue from "./queue.js";
import { $, explain, request } from "./server.js";

const dialog = $("#reject-several"), form = $("form", dialog);
let listed = [];

export function openSeveral() {
  listed = queue.picked();
  const items = queue.rows().filter((row) => listed.includes(row.dataset.id)).map((row) => {
    const item = document.createElement("li");
    item.append($(".row-name", row).cloneNode(true), ` ${$(".row-gist", row).textContent}`);
    return item;
  });
  $(".picked-list", dialog).replaceChildren(...items);
  $("h2", dialog).textContent = `Reject ${listed.length} call${listed.length === 1 ? "" : "s"}`;
  dialog.showModal();
}

export function offerSeveral(say) {
  $("#open-several").addEventListener("click", openSeveral);
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("textarea")) return;
    event.preventDefault();
    if (!event.repeat) form.requestSubmit();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const body = new URLSearchParams(new FormData(form));
    for (const id of listed) body.append("id", id);
    dialog.close();
    const answer = await request(form.action, body);
    say(explain(answer));
    if (!answer.ok) return;
    form.reset();
    queue.pick(false);
    queue.refetch({ now: true });
  });
}
