// Following the sound in the text: the word that is lit, the word that is chosen, and scrolling.

import { audio, countUntil } from "./player.js";
import { spoken } from "./words.js";

const LINGER = 0.25; // seconds for which a word stays lit in the pause after it

export let lit = null;
export let chosen = null; // the word that has an outline
let latest = null; // the last word that has begun

export const wordAt = (time) => spoken[Math.max(countUntil(spoken, time) - 1, 0)];

function isInView(word, margin = 0) {
  const { top } = word.element.getBoundingClientRect();
  const [header, footer] = ["header", "footer"].map((name) => document.querySelector(name).offsetHeight);
  return top >= header && top < innerHeight - footer - margin;
}

export function reveal(word) {
  if (!word || isInView(word, innerHeight / 8)) return;
  // Paragraphs take their true height only once they are near the screen, which moves what follows them.
  const scroll = () => {
    if (!word.element.isConnected || word.element.hidden) return;
    const header = document.querySelector("header").offsetHeight;
    scrollBy(0, word.element.getBoundingClientRect().top - header - (innerHeight - header) / 3);
  };
  scroll();
  requestAnimationFrame(() => requestAnimationFrame(scroll));
}

export function outline(word) {
  if (word === chosen) return;
  chosen?.element.classList.remove("chosen");
  word?.element.classList.add("chosen");
  chosen = word;
}

/** Light the word that is said at a time. The text scrolls along, unless the reader has scrolled away. */
export function follow(time, { scrolls }) {
  const word = spoken[countUntil(spoken, time) - 1];
  if (scrolls && word !== latest && latest && !audio.paused && isInView(latest)) reveal(word);
  latest = word;
  const sounding = word && time < word.end + LINGER ? word : null;
  if (sounding === lit) return;
  lit?.element.removeAttribute("aria-current");
  sounding?.element.setAttribute("aria-current", "true");
  lit = sounding;
}
