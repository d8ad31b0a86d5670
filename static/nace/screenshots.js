// parts/screenshots.html: stepping back, zooming, and the ring on the point of a click.

function note(panel, text) {
  Object.assign(panel.querySelector("[data-note]"), { textContent: text, hidden: false });
}

function mark(image) {
  const panel = image.closest("[data-shots]");
  if (!panel?.dataset.x || !image.naturalWidth || image.closest(".shot") !== [...panel.querySelectorAll(".shot")].at(-1)) return;
  const { x, y } = panel.dataset;
  const [left, top] = [x / image.naturalWidth, y / image.naturalHeight];
  if (Math.min(left, top) < 0 || Math.max(left, top) > 1) {
    note(panel, `The call’s point, (${x}, ${y}), is outside the latest screenshot.`);
  } else if (!panel.querySelector(".ring")) {
    const ring = Object.assign(document.createElement("span"), { className: "ring" });
    Object.assign(ring.style, { left: `${left * 100}%`, top: `${top * 100}%` });
    image.after(ring);
  }
}

function broken(image) {
  note(image.closest("[data-shots]"), `${image.alt} can’t be shown: it is gone, or is not a plain picture.`);
}

function step(panel, by) {
  const shots = [...panel.querySelectorAll(".shot")];
  const at = shots.findIndex((shot) => !shot.hidden) + by;
  if (!shots[at]) return;
  shots.forEach((shot, index) => (shot.hidden = index !== at));
  const back = shots.length - 1 - at;
  panel.querySelector("[data-caption]").textContent = back ? `${back} back` : "Latest";
  for (const button of panel.querySelectorAll("[data-step]")) {
    button.ariaDisabled = String(!shots[at + Number(button.dataset.step)]);
  }
}

function zoom(shot) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const dialog = make("dialog", { className: "zoomed", ariaLabel: "Screenshot" });
  const size = make("button", { className: "btn btn-sm", textContent: "Closer" });
  const close = make("button", { className: "btn btn-sm", textContent: "Close", autofocus: true });
  const bar = make("div", { className: "row" });
  const stage = make("div", { className: "stage", tabIndex: 0, role: "group", ariaLabel: "The picture" });
  const toggle = () => {
    size.textContent = dialog.classList.toggle("closer") ? "Fit" : "Closer";
    stage.querySelector(".ring")?.scrollIntoView({ block: "center", inline: "center" });
  };
  bar.append(size, close);
  stage.append(shot.firstElementChild.cloneNode(true));
  dialog.append(bar, stage);
  size.addEventListener("click", toggle);
  stage.addEventListener("click", toggle);
  close.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

const isShot = (element) => element.matches?.(".shot img");
document.addEventListener("load", ({ target }) => isShot(target) && mark(target), true);
document.addEventListener("error", ({ target }) => isShot(target) && broken(target), true);
for (const image of document.querySelectorAll(".shot:not([hidden]) img")) {
  if (image.complete) (image.naturalWidth ? mark : broken)(image);
}
// A card that is shown anew may keep its loaded picture, and so get no `load` for a new ring.
const redraw = new MutationObserver(() => {
  document.querySelectorAll(".shot img").forEach(mark);
  redraw.takeRecords(); // its own changes
});
redraw.observe(document.documentElement, { childList: true, subtree: true });

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-shots] button");
  if (button?.dataset.step) step(button.closest("[data-shots]"), Number(button.dataset.step));
  else if (button) zoom(button);
});
