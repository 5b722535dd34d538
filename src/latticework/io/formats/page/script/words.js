// The words as they stand now. Each slot (see slots.py) begins with one word, and an edit puts in others.
//
// A word has the fields of our JSON. Its `mark` says why it is a place to check, `edited` that someone typed
// or took it, and `spaced` that a space was typed after it. Words never change: an edit makes new ones.

export const byId = (id) => document.getElementById(id);
export const content = JSON.parse(byId("content").textContent);
export const slots = content.slots;

/** All words in the order of the text, and those with times in the order of time. */
export let words = [];
export let spoken = [];

const UNSPACED = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\u3001-\u303f\u30fc\uff01-\uff65]/u;
const SYLLABLE = "\\p{Script=Han}\\p{Script=Hiragana}\\p{Script=Katakana}";
const OPENER = "\\p{Ps}\\p{Pi}";
// A Chinese character or a kana is a word, with the marks around it. All else is parted by spaces.
const TYPED_WORD = new RegExp(
  `([${OPENER}]*[${SYLLABLE}](?:(?![${OPENER}])[\\p{P}ー])*|(?:(?![${OPENER}]*[${SYLLABLE}])\\S)+)(\\s*)`,
  "gu",
);

export const isTimed = (word) => word.start !== null;
export const isOpen = (word) => Boolean(word.mark) && !word.checked;
export const isUnspaced = (text) => UNSPACED.test(text);

/** The words in a typed text. */
export function split(typed) {
  return [...typed.trim().matchAll(TYPED_WORD)].map(([, word, space]) => ({ word, spaced: space !== "" }));
}

/** What stands between two words that an edit has brought together. */
export function joint(word, next) {
  const [last, first] = [[...word.word].at(-1) ?? "", [...next.word][0] ?? ""];
  return !word.spaced && (isUnspaced(last) || isUnspaced(first) || last === "—") ? "" : " ";
}

function newElement(word) {
  const isAsWritten = word.mark && !word.edited;
  const element = isAsWritten ? word.slot.word.element.cloneNode() : document.createElement("span");
  element.textContent = word.word || "…";
  element.className = [word.mark, word.kind, word.edited ? "edited" : word.checked && "checked"]
    .filter(Boolean)
    .join(" ");
  element.hidden = false;
  element.removeAttribute("aria-current");
  if (isTimed(word)) Object.assign(element.dataset, { start: word.start, end: word.end });
  return element;
}

/** Put these words into a slot, and show them. `listWords` must follow. */
export function fill(slot, newWords) {
  const nodes = newWords.flatMap((word, i) => {
    word.slot = slot;
    word.element ??= newElement(word);
    return i ? [new Text(joint(newWords[i - 1], word)), word.element] : [word.element];
  });
  const [old, holder] = [slot.nodes ?? [slot.word.element], new Text()];
  old[0].before(holder);
  for (const node of old) node.remove();
  holder.after(...nodes);
  [slot.words, slot.nodes] = [newWords, [holder, ...nodes]];
}

export function listWords() {
  words = [];
  for (const slot of slots) words.push(...slot.words);
  spoken = words.filter(isTimed).sort((a, b) => a.start - b.start);
}

/** The nearest word with times before (-1) or after (1) a word. */
export function timedNeighbour(word, direction) {
  let index = words.indexOf(word) + direction;
  while (words[index] && !isTimed(words[index])) index += direction;
  return words[index];
}

/** A word with no times sits at the end of what was said before it. */
export const timeOf = (word) => word.start ?? timedNeighbour(word, -1)?.end ?? 0;

byId("text")
  .querySelectorAll("p > :not(br)")
  .forEach((element, index) => {
    const slot = slots[index];
    [slot.index, slot.words, slot.word.slot, slot.word.element] = [index, [slot.word], slot, element];
    if (element.localName !== "span") slot.word.mark = element.classList[0];
  });
listWords();
