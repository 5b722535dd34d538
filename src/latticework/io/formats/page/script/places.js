// The places to check, and where the reader is among them.
//
// A jump plays one place and stops, so the next jump goes to the next place however close the two are.
// In ordinary playing, the current place is the one that is heard.

import { ROUNDING, audio, now, play, setTime } from "./player.js";
import { follow, outline, reveal, wordAt } from "./reading.js";
import { byId, isOpen, slots } from "./words.js";

const LEAD_IN = 0.5; // seconds played before a place
const LEAD_OUT = 1; // and after it, unless the next one begins
const SHORTEST_LEAD_OUT = 0.1;

/** Each is a run of slots with the same mark. The list is that of the page as made, so numbers never shift. */
export const places = findPlaces();
export let openPlaces = [];

let visited = null; // the place that was jumped to, until the reader goes elsewhere
let stopAt = Infinity;
let picked = null; // the word that the reader went to

function findPlaces() {
  const found = [];
  let time = 0;
  for (const slot of slots) {
    const { mark, start, end } = slot.word;
    const before = slots[slot.index - 1];
    if (mark && (mark !== before?.word.mark || slot.gap !== before.gap)) {
      found.push({ number: found.length + 1, mark, slots: [], start: start ?? time });
    }
    time = end ?? time;
    if (mark) {
      slot.place = Object.assign(found.at(-1), { end: time });
      slot.place.slots.push(slot);
    }
  }
  return found;
}

export const wordsOf = (place) => place.slots.flatMap((slot) => slot.words);
const openWord = (place) => wordsOf(place).find(isOpen);

export function listOpenPlaces() {
  openPlaces = places.filter((place) => place.slots.some((slot) => slot.words.some(isOpen)));
}

function currentPlace() {
  if (visited) return visited;
  const time = now();
  return time > 0 ? openPlaces.findLast(({ start, end }) => start < time + ROUNDING && time < end + LEAD_OUT) : null;
}

/** The word that an edit would change: the one picked, or else what is being heard. */
export function target() {
  if (picked?.slot.words.includes(picked)) return picked;
  const [place, word] = [currentPlace(), wordAt(now())];
  return (place && !audio.paused && !(word && isOpen(word)) && openWord(place)) || word;
}

export function pick(word) {
  picked = word;
  showPlace();
}

/** Stop at the end of a visited place, and say which place is current. */
export function showPlace() {
  if (now() >= stopAt) {
    stopAt = Infinity;
    audio.pause();
  }
  const place = currentPlace();
  const word = target();
  outline(word && (word === picked || (place && word.slot.place === place)) ? word : null);
  const [left, all] = [openPlaces.length, places.length];
  let report = `${left || "No"} ${left === 1 ? "place" : "places"} ${left < all ? "left " : ""}to check`;
  if (place) {
    const about = word?.slot.place === place && isOpen(word) ? word : openWord(place);
    report = `${place.number} of ${all}: ${about ? about.element.title : `Done. ${report}`}`;
  }
  if (audio.error) report = "This browser cannot play MP3 audio";
  if (byId("status").textContent !== report) byId("status").textContent = report;
}

/** Go to a time, and bring a word into view: the one to pick, or else the one that is said then. */
export function seek(time, word = null, { place = null, reveals = true } = {}) {
  setTime(time);
  [visited, stopAt] = [place, Infinity];
  follow(now(), { scrolls: false });
  pick(word);
  if (reveals) reveal(word ?? wordAt(time));
}

export function togglePlay() {
  if (!audio.paused) return audio.pause();
  [visited, stopAt, picked] = [null, Infinity, null];
  play();
}

function visit(place) {
  seek(place.start - LEAD_IN, openWord(place) ?? wordsOf(place)[0], { place });
  const next = openPlaces.find(({ number }) => number > place.number);
  stopAt = Math.max(Math.min(place.end + LEAD_OUT, next?.start ?? Infinity), place.end + SHORTEST_LEAD_OUT);
  play();
}

/** Play the next (1) or the previous (-1) place that is still open. The list wraps around. */
export function jump(direction) {
  const time = now() - ROUNDING;
  const isAhead = visited ? ({ number }) => number > visited.number : ({ start }) => start >= time;
  const isBehind = (place) => place !== visited && !isAhead(place);
  const place =
    direction > 0
      ? (openPlaces.find(isAhead) ?? openPlaces[0])
      : (openPlaces.findLast(isBehind) ?? openPlaces.at(-1));
  if (place) visit(place);
}

/** Hear the visited place once more, or else the word that an edit would change. */
export function replay() {
  const word = target();
  if (visited) visit(visited);
  else if (word?.start != null) {
    seek(word.start - LEAD_IN, word);
    stopAt = word.end + LEAD_OUT;
    play();
  }
}
