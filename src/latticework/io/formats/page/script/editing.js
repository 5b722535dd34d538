// Correcting, inserting and deleting words, taking what was heard, and marking places as checked.

import { replaceWords, travel } from "./history.js";
import { pick, target, wordsOf } from "./places.js";
import { audio, duration } from "./player.js";
import { reveal } from "./reading.js";
import { isOpen, isTimed, split, timedNeighbour, words } from "./words.js";

// Seconds that a new word needs, and the most that it takes of a pause.
const SHORTEST_WORD = 0.08;
const LONGEST_WORD = 0.5;

export let editor = null; // the field in which someone types

const changed = (word, fields) => ({ ...word, element: null, ...fields });

/** New words, which a person vouches for, beside an old one. They have no times yet. */
function typedWords(typed, { speaker }) {
  const fields = { confidence: 1, status: "estimated", speaker, checked: true, edited: true };
  return split(typed).map((word) => ({ ...word, ...fields }));
}

/** Let words share a stretch of time by their lengths. */
function share(sharing, start, end) {
  const total = sharing.reduce((sum, { word }) => sum + word.length + 1, 0);
  let passed = 0;
  const edge = () => Math.round(1000 * (start + ((end - start) * passed) / total)) / 1000;
  for (const word of sharing) {
    word.start = edge();
    passed += word.word.length + 1;
    word.end = edge();
  }
}

/**
 * Time new words in the pause between two others, next to `host`, which is one of these. If the pause is too
 * short they share the host's time too. Returns the host as it is then.
 */
function fit(added, before, after, host) {
  const start = before?.end ?? 0;
  const end = Math.max(after?.start ?? duration, start);
  const length = Math.min(end - start, LONGEST_WORD * added.length);
  if (!host || length >= SHORTEST_WORD * added.length) {
    if (host && host === after) share(added, end - length, end);
    else share(added, start, start + length);
    return host;
  }
  const shortened = changed(host, { phones: undefined });
  if (host === before) share([shortened, ...added], host.start, end);
  else share([...added, shortened], Math.min(start, host.start), host.end);
  return shortened;
}

/** The replacements that put new words before (-1) or after (1) a word, or in its place (0). */
function insertion(word, added, side) {
  const before = side > 0 && isTimed(word) ? word : timedNeighbour(word, -1);
  const after = side < 0 && isTimed(word) ? word : timedNeighbour(word, 1);
  const host = isTimed(word) ? word : word.kind === "label" ? (after ?? before) : (before ?? after);
  const fitted = fit(added, before, after, host);
  const kept = host === word ? fitted : word;
  const replacements = new Map([[word, side < 0 ? [...added, kept] : side > 0 ? [kept, ...added] : added]]);
  return host === word || fitted === host ? replacements : replacements.set(host, [fitted]);
}

/** The replacements that make a word read as typed. It keeps its times; one that was unspoken gets some. */
function correction(word, typed) {
  const added = typedWords(typed, word);
  if (!added.length) return new Map([[word, []]]);
  if (!isTimed(word) && word.kind) return new Map([[word, [changed(word, { word: typed.trim(), edited: true })]]]);
  if (!isTimed(word)) return insertion(word, added, 0);
  share(added, word.start, word.end);
  added.at(-1).spaced = word.spaced;
  if (added.length === 1) added[0].status = word.status;
  return new Map([[word, added]]);
}

/** Make an edit, and pick what stands where the word stood. */
function edit(replacements, word, wordToPick) {
  const index = words.indexOf(word);
  replaceWords(replacements);
  pick(wordToPick ?? words[index] ?? words.at(-1));
}

/** Let someone type in place of a word (0), before it (-1) or after it (1). */
export function type(side) {
  const word = target();
  if (!word || editor) return;
  audio.pause();
  pick(word);
  reveal(word);
  const field = (editor = document.createElement("input"));
  Object.assign(field, { value: side ? "" : word.word, dir: "auto", autocapitalize: "off", enterKeyHint: "done" });
  field.setAttribute("aria-label", side ? "New words" : "Correction");
  word.element[side < 0 ? "before" : "after"](field);
  word.element.hidden = !side;

  const finish = (isWanted, isConfirmed) => {
    if (editor !== field) return;
    editor = null;
    field.remove();
    word.element.hidden = false;
    if (!isWanted || !words.includes(word)) return;
    const typed = field.value.trim();
    if (side) {
      const added = typedWords(typed, word);
      if (added.length) edit(insertion(word, added, side), word, added.at(-1));
    } else if (typed !== word.word || (isConfirmed && ["unspoken", "gap"].includes(word.mark))) {
      edit(correction(word, typed), word);
    } else if (isConfirmed && isOpen(word)) {
      edit(new Map([[word, [changed(word, { checked: true })]]]), word);
    }
  };
  field.addEventListener("blur", () => document.hasFocus() && finish(true, false));
  field.addEventListener("keydown", (event) => {
    if (event.isComposing || event.keyCode === 229) return; // the key belongs to an input method
    if (event.key === "Enter" || event.key === "Escape") finish(event.key === "Enter", true);
  });
  field.focus();
  field.select();
}

export function remove() {
  const word = target();
  if (word) edit(new Map([[word, []]]), word);
}

/** The marked words of the place that a word lies in. */
const markedAround = (word) => (word?.slot.place ? wordsOf(word.slot.place).filter(({ mark }) => mark) : []);

/** What was heard where a marked word stands, if that is known. For an unspoken word, it is nothing. */
function heardFor(word) {
  return word.mark === "unspoken" ? "" : (word.mark === "gap" ? word.word : word.slot.offer) || null;
}

export const canTake = () => markedAround(target()).some((word) => heardFor(word) !== null);
export const canCheck = () => markedAround(target()).length > 0;

export function take() {
  const taken = markedAround(target()).filter((word) => heardFor(word) !== null);
  if (taken.length) edit(new Map(taken.flatMap((word) => [...correction(word, heardFor(word))])), taken[0]);
}

/** Mark a place as checked, or open it again. */
export function check() {
  const marked = markedAround(target());
  const checked = marked.some(isOpen);
  if (marked.length) edit(new Map(marked.map((word) => [word, [changed(word, { checked })]])), target());
}

/** Undo (-1) or redo (1), and show where. */
export function undo(direction) {
  const slot = travel(direction);
  if (!slot) return;
  const word = words.find((each) => each.slot.index >= slot.index) ?? words.at(-1);
  pick(word);
  reveal(word);
}
