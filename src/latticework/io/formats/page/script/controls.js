// Keys, buttons and clicks, redrawing, and starting up.

import { canCheck, canTake, check, editor, remove, take, type, undo } from "./editing.js";
import { canRedo, canUndo, isUnsaved, notify, restore } from "./history.js";
import { jump, listOpenPlaces, openPlaces, places, replay, seek, showPlace, target, togglePlay } from "./places.js";
import { audio, clock, countUntil, duration, loadSound, now, play } from "./player.js";
import { follow } from "./reading.js";
import { save } from "./saving.js";
import { drawDetail, drawOverview, timeInDetail } from "./waveforms.js";
import { byId, spoken, timeOf, words } from "./words.js";

const SKIP = 5; // seconds

const paragraphOf = (word) => word?.element.parentNode;

/** The first spoken word of each paragraph, in the order of time. */
function openings() {
  const seen = new Set();
  return spoken.filter((word) => !seen.has(paragraphOf(word)) && seen.add(paragraphOf(word)));
}

// Redrawing

let lastTarget = null;

function enableButtons() {
  lastTarget = target();
  const usable = { take: canTake(), check: canCheck(), undo: canUndo(), redo: canRedo() };
  for (const id of ["correct", "insert", "remove"]) usable[id] = lastTarget;
  for (const id of ["previous", "next"]) usable[id] = openPlaces.length;
  for (const [id, isUsable] of Object.entries(usable)) byId(id).disabled = !isUsable;
}

function update() {
  const time = now();
  follow(time, { scrolls: true });
  showPlace();
  if (target() !== lastTarget) enableButtons();
  byId("position").value = time;
  const reading = `${clock(time)} / ${clock(duration)}`;
  if (byId("clock").textContent !== reading) {
    byId("clock").textContent = reading;
    byId("position").setAttribute("aria-valuetext", clock(time));
  }
  drawOverview(time);
  drawDetail(time);
}

let animation = 0;

function animate() {
  cancelAnimationFrame(animation);
  update();
  if (!audio.paused) animation = requestAnimationFrame(animate);
}

for (const name of ["play", "pause", "seeked", "error"]) {
  audio.addEventListener(name, () => {
    byId("play").setAttribute("aria-label", audio.paused ? "Play" : "Pause");
    animate();
  });
}
audio.addEventListener("timeupdate", showPlace); // a tab that is hidden has no frames
addEventListener("resize", update);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);

addEventListener("edited", () => {
  listOpenPlaces();
  enableButtons();
  byId("save").classList.toggle("unsaved", isUnsaved());
  requestAnimationFrame(update);
});

addEventListener("beforeunload", (event) => {
  if (isUnsaved() || editor) event.preventDefault();
});

// Moving

/** Go to the next (1) or the previous (-1) of these spoken words. */
function step(items, direction) {
  const index = items.indexOf(target());
  const from = index >= 0 && Math.abs(items[index].start - now()) < 0.1 ? index : countUntil(items, now()) - 1;
  const item = items[from + direction] ?? (direction < 0 && items[0]);
  if (item) seek(item.start, item);
}

/** Go to the next (1) or the previous (-1) word of the text, spoken or not. */
function stepInText(direction) {
  const word = words[words.indexOf(target()) + direction];
  if (word) seek(timeOf(word), word);
}

// Keys

const KEYS = {
  " ": togglePlay,
  k: togglePlay,
  j: () => seek(now() - SKIP),
  l: () => seek(now() + SKIP),
  n: (shift) => jump(shift ? -1 : 1),
  p: () => jump(-1),
  r: replay,
  arrowleft: (shift) => step(shift ? openings() : spoken, -1),
  arrowright: (shift) => step(shift ? openings() : spoken, 1),
  ",": () => stepInText(-1),
  ".": () => stepInText(1),
  enter: () => type(0),
  i: (shift) => type(shift ? -1 : 1),
  delete: remove,
  backspace: remove,
  t: take,
  c: check,
  escape: () => (byId("save").open = false),
};
const CONTROL_KEYS = { z: (shift) => undo(shift ? 1 : -1), y: () => undo(1), s: () => save("json") };

/** A key goes by its letter or, in a layout of another script, by where it lies on the keyboard. */
function keyName({ key, code }) {
  const isForeign = /^(?:[^\0-\x7f]+|Process|Dead|Unidentified)$/.test(key);
  const position = { Comma: ",", Period: "." }[code] ?? code.replace(/^Key/, "");
  return (isForeign ? position : key).toLowerCase();
}

addEventListener("keydown", (event) => {
  const [name, isControl] = [keyName(event), event.ctrlKey || event.metaKey];
  const action = (isControl ? CONTROL_KEYS : KEYS)[name];
  const isTyping = event.target.matches("input:not(#position)");
  // The speed menu keeps only the keys for up and down.
  const pressesButton = [" ", "enter"].includes(name) && event.target.matches("button, summary");
  if (!action || pressesButton || event.altKey || (isTyping && !(isControl && name === "s"))) return;
  event.preventDefault();
  editor?.blur();
  action(event.shiftKey);
  update();
});

// Buttons and clicks

const BUTTONS = {
  play: togglePlay,
  previous: () => jump(-1),
  next: () => jump(1),
  correct: () => type(0),
  insert: (shift) => type(shift ? -1 : 1),
  remove,
  take,
  check,
  undo: () => undo(-1),
  redo: () => undo(1),
};

addEventListener("click", (event) => {
  const control = event.target.closest("button, summary");
  if (event.detail) control?.blur(); // after a click with the mouse, Space still means play
  if (control?.dataset.format) save(control.dataset.format);
  else BUTTONS[control?.id]?.(event.shiftKey);
  if (control?.localName !== "summary") byId("save").open = false;
  update();
});

byId("text").addEventListener("click", (event) => {
  const word = words.find(({ element }) => element === event.target);
  if (!word) return;
  if (event.detail === 2) {
    seek(timeOf(word), word);
    type(0);
  } else if (getSelection().isCollapsed) { // a drag selects text
    seek(timeOf(word), word, { reveals: false });
    play();
  }
});
byId("detail").addEventListener("click", ({ offsetX }) => seek(timeInDetail(now(), offsetX)));
byId("speed").addEventListener("change", () => (audio.playbackRate = Number(byId("speed").value)));
byId("position").addEventListener("input", () => {
  seek(Number(byId("position").value));
  update();
});

// Starting

for (const word of openings()) paragraphOf(word).dataset.time = clock(word.start);
for (const item of byId("legend").children) item.hidden = !places.some(({ mark }) => mark === item.className);
loadSound();
restore();
if (canUndo()) notify("Your earlier edits are here again.");
update();
