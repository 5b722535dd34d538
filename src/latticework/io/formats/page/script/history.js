// The edits, in order, for undoing them. The browser keeps them, under the hash of the page's content.

import { byId, fill, listWords, slots } from "./words.js";

const STORE_KEY = `latticework ${byId("content").dataset.hash}`;

const done = []; // each is { id, changes: [{ slot, before, after }] }
let undone = [];
let savedAt = null; // the id of the last edit before the last save

export const canUndo = () => done.length > 0;
export const canRedo = () => undone.length > 0;
export const isUnsaved = () => (done.at(-1)?.id ?? null) !== savedAt;

let noticeTimer = 0;

/** Tell the reader something, for a few seconds. */
export function notify(message) {
  byId("notice").textContent = message;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (byId("notice").textContent = ""), 3000 + 60 * message.length);
}

function announce() {
  listWords();
  dispatchEvent(new Event("edited"));
}

function store() {
  const bare = ({ slot, element, ...fields }) => fields;
  const edits = done.map((edit) => {
    const changes = () => edit.changes.map(({ slot, after }) => [slot.index, after.map(bare)]);
    return (edit.stored ??= JSON.stringify([edit.id, changes()]));
  });
  try {
    if (edits.length || savedAt) localStorage.setItem(STORE_KEY, `[${JSON.stringify(savedAt)},[${edits}]]`);
    else localStorage.removeItem(STORE_KEY);
  } catch {
    notify("This browser will not keep your edits. Save before you close or reload the page.");
  }
}

function perform(id, contents) {
  const changes = contents.map(([slot, after]) => ({ slot, before: slot.words, after }));
  for (const { slot, after } of changes) fill(slot, after);
  done.push({ id, changes });
}

/** One edit: a Map from each word that goes to the words that take its place. */
export function replaceWords(replacements) {
  const touched = new Set([...replacements.keys()].map((word) => word.slot));
  const contents = [...touched].map((slot) => [slot, slot.words.flatMap((old) => replacements.get(old) ?? old)]);
  perform(`${Date.now()} ${Math.random()}`, contents);
  undone = [];
  store();
  announce();
}

function move(from, to, side) {
  const edit = from.pop();
  for (const change of edit.changes) fill(change.slot, change[side]);
  to.push(edit);
  return edit.changes[0].slot;
}

/** Undo (-1) or redo (1) an edit. Returns its first slot. */
export function travel(direction) {
  if (!(direction < 0 ? canUndo() : canRedo())) return null;
  const slot = direction < 0 ? move(done, undone, "before") : move(undone, done, "after");
  store();
  announce();
  return slot;
}

export function markSaved() {
  savedAt = done.at(-1)?.id ?? null;
  store();
  announce();
}

/** Take up the edits of an earlier visit, or of the same page in another tab. */
export function restore() {
  let edits = [];
  try {
    [savedAt, edits] = JSON.parse(localStorage.getItem(STORE_KEY)) ?? [null, []];
  } catch {
    // There is no storage. The first edit will say so.
  }
  while (canUndo()) move(done, [], "before");
  undone = [];
  for (const [id, changes] of edits) perform(id, changes.map(([index, after]) => [slots[index], after]));
  announce();
}

addEventListener("storage", ({ key }) => key === STORE_KEY && restore());
