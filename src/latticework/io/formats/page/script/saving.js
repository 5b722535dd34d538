// Saving as SRT, WebVTT, text and our JSON.
//
// The cues are those that Python made. An edited one is put together again from its slots, with the same
// line breaks while they fit. Python also gives the cost of each other break, and the patterns of markup.

import { markSaved, notify } from "./history.js";
import { content, isTimed, isUnspaced, joint, slots } from "./words.js";

const WORD_FIELDS = ["word", "start", "end", "confidence", "status", "phones", "speaker", "heard", "kind"];
const ROLLING_CUES = 6; // in which a line of rolling captions may show again
const IMBALANCE_COST = 0.3; // for each column by which two lines differ
const WIDE = /[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\uff01-\uff60\u{20000}-\u{3ffff}]/gu;

const isOwn = Boolean(content.result.subtitles); // whether the cues are the user's own
const isInText = (word) => word.mark !== "gap";
const isReworded = (slot) => slot.words.some((word) => word.edited) || (!slot.words.length && isInText(slot.word));
const characters = (text) => [...text]; // Python counts these, and not UTF-16 units
const widths = (text) => text.split("\n").map((line) => characters(line.replace(WIDE, "xx")).length);
const isTooWide = (text) => Math.max(...widths(text)) > content.lineWidth;
const lineEnds = (space) => space.split("\n").length;
const firmer = (a, b) => ((lineEnds(b) - lineEnds(a) || b.length - a.length) > 0 ? b : a);

/**
 * The text of some slots, and the offsets at which its speakers begin. It is spaced as it was written or,
 * `asShown`, as in a new cue. Of the spaces around a word that is left out, the firmer one stays.
 */
function assemble(someSlots, asShown, opensLine = (slot) => slot.opensLine) {
  const [parts, voices] = [[], []];
  let [length, space, previous] = [0, "", null];
  for (const slot of someSlots) {
    if (asShown && opensLine(slot)) space = "\n";
    for (const word of slot.words.filter((each) => isInText(each) && (!asShown || isTimed(each)))) {
      const isNew = word.edited || previous?.edited || previous?.slot.index < slot.index - 1;
      if (!previous) space = "";
      else if (!space && isNew) space = joint(previous, word);
      const written = asShown || word.edited ? word.word : (slot.written ?? word.word);
      length += space.length;
      if (word.speaker && word.speaker !== voices.at(-1)?.[1]) voices.push([length, word.speaker]);
      length += characters(written).length;
      parts.push(space, written);
      [space, previous] = ["", word];
    }
    const isInsideGap = slot.gap !== undefined && slots[slot.index + 1]?.gap === slot.gap;
    const after = isInsideGap && !slot.words.some(isInText) ? "" : (slot.after ?? " ");
    space = firmer(space, !asShown ? after : after && (isUnspaced(slot.word.word) ? "" : " "));
  }
  return { text: parts.join(""), voices, closing: space };
}

/** The text of a new cue. If an edit has left a line too wide, the break moves to the cheapest place that fits. */
function fitted(own) {
  const asItWas = assemble(own, true);
  if (!isTooWide(asItWas.text)) return asItWas;
  const others = own.filter((slot) => "cost" in slot).map((opener) => {
    const other = assemble(own, true, (slot) => slot === opener);
    const [first, second] = widths(other.text);
    return { ...other, cost: opener.cost + IMBALANCE_COST * Math.abs(first - second) };
  });
  return others.filter(({ text }) => !isTooWide(text)).sort((a, b) => a.cost - b.cost)[0] ?? asItWas;
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

/** The cues as they stand now, in the order of the text. One that has lost all its words has no text. */
function currentCues() {
  const slotsByCue = groupBy(slots, (slot) => slot.cue);
  const rewordings = []; // [the cue's number, what it said, what it says now]
  return content.cues.map((cue, number) => {
    const own = slotsByCue.get(number) ?? [];
    const isChanged = own.some(isReworded);
    const recent = rewordings.slice(-ROLLING_CUES).filter(([at]) => at >= number - ROLLING_CUES);
    if (!isChanged && !(cue.repeated && recent.length)) return cue;
    const old = characters(cue.text);
    const [shown, said] = [old.slice(0, cue.repeated ?? 0).join(""), old.slice(cue.repeated ?? 0).join("")];
    const repeated = recent.reduce((text, [, was, is]) => text.replace(was, () => is), shown).trimStart();
    const { text, voices } = isOwn && cue.place !== null ? assemble(own, false) : fitted(own);
    if (isChanged && said) rewordings.push([number, said, text]);
    // A cue grows to hold new words, but not for those that lie within the time of an old one.
    const isNew = ({ start, end, slot }) => !isInText(slot.word) || !(start >= slot.word.start && end <= slot.word.end);
    const added = own.flatMap((slot) => slot.words).filter((word) => word.edited && isTimed(word) && isNew(word));
    const offset = characters(repeated).length;
    return {
      ...cue,
      start: Math.min(cue.start, ...added.map((word) => word.start)),
      end: Math.max(cue.end, ...added.map((word) => word.end)),
      text: (repeated + text).trimEnd(),
      voices: voices.map(([at, name]) => [at && at + offset, name]),
      repeated: offset,
      isChanged,
    };
  });
}

/** The cues that have a text, in the order of time. New words may leave a cue less time to stay on. */
function shownCues() {
  const cues = currentCues().filter((cue) => cue.text);
  cues.sort((a, b) => a.start - b.start);
  if (isOwn) return cues;
  return cues.map((cue, i) => ({ ...cue, end: Math.min(cue.end, cues[i + 1]?.start ?? Infinity) }));
}

function subtitles(format) {
  const syntax = new RegExp(content.syntax[format], "g");
  const stamp = (seconds) => {
    const time = Math.round(seconds * 1000);
    const rest = new Date(time).toISOString().slice(13, 23);
    return String(Math.floor(time / 3.6e6)).padStart(2, "0") + rest.replace(".", format === "srt" ? "," : ".");
  };
  const escape = (text) => {
    const joined = text.replace(syntax, "$&\u2060");
    return format === "srt" ? joined : joined.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
  };
  const markedUp = ({ text, voices = [] }) => {
    if (format === "srt") return escape(text);
    const part = (from, to) => escape(characters(text).slice(from, to).join(""));
    const parts = voices.map(([at, name], i) => `<v ${escape(name.replace(/\s+/g, " "))}>${part(at, voices[i + 1]?.[0])}`);
    return part(0, voices[0]?.[0]) + parts.join("</v>");
  };
  const blocks = shownCues().map((cue, i) => `${i + 1}\n${stamp(cue.start)} --> ${stamp(cue.end)}\n${markedUp(cue)}\n\n`);
  return (format === "vtt" ? "WEBVTT\n\n" : "") + blocks.join("");
}

function wholeText() {
  if (isOwn) {
    const said = currentCues().map((cue) => characters(cue.text).slice(cue.repeated).join(""));
    return said.filter(Boolean).join("\n\n");
  }
  const { text, closing } = assemble(slots, false);
  return content.opening + text + closing.replace(/^ $/, "");
}

/** The text, with a line for each turn of speakers whom it does not name. */
function plainText() {
  if (!content.labels) return wholeText().trimEnd();
  const { text, voices } = assemble(slots, false);
  const all = characters(text);
  return voices.map(([at, name], i) => content.labels[name] + all.slice(at, voices[i + 1]?.[0]).join("").trim()).join("\n");
}

/** What is left of the gaps: each run of their words that was neither taken nor deleted. */
function remainingGaps() {
  const runs = [];
  let previous = null;
  for (const slot of slots.filter(({ gap }) => gap !== undefined)) {
    for (const word of slot.words) {
      if (!isInText(word) && previous && !isInText(previous) && previous.slot.gap === slot.gap) runs.at(-1).push(word);
      else if (!isInText(word)) runs.push([word]);
      previous = word;
    }
  }
  const sizes = groupBy(slots, (slot) => slot.gap);
  return runs.map((run) => {
    const [first, last] = [run[0], run.at(-1)];
    const checked = run.every((word) => word.checked) || undefined;
    if (run.length === sizes.get(first.slot.gap).length) return { ...content.result.gaps[first.slot.gap], checked };
    const text = run.map((word, i) => (i ? joint(run[i - 1], word) : "") + word.word).join("");
    return { start: first.start, end: last.end, text: text.trim(), times: run.map((word) => [word.start, word.end]), checked };
  });
}

function result() {
  const listed = slots.flatMap((slot) => slot.words.filter((word) => isInText(word) && (!slot.unlisted || isTimed(word))));
  const described = (word) => ({
    ...Object.fromEntries(WORD_FIELDS.map((name) => [name, word[name]])),
    checked: word.checked || undefined,
  });
  const saved = { ...content.result, text: wholeText(), words: listed.map(described), gaps: remainingGaps() };
  if (slots.some(isReworded)) delete saved.nbest; // those are texts that nobody corrected
  if (isOwn) {
    const cues = currentCues().filter((cue) => cue.text || cue.place !== null);
    saved.subtitles = { ...saved.subtitles, cues: cues.map(({ isChanged, ...cue }) => cue) };
  }
  return saved;
}

const WRITERS = {
  srt: () => subtitles("srt"),
  vtt: () => subtitles("vtt"),
  txt: () => `${plainText()}\n`,
  json: () => `${JSON.stringify(result())}\n`,
};

function adviceOnWidth() {
  const count = currentCues().filter((cue) => cue.isChanged && isTooWide(cue.text)).length;
  if (!count) return "";
  const command = `latticework convert${isOwn ? ` --max-line-width ${content.lineWidth}` : ""}`;
  const subject = count === 1 ? "One edited cue is" : `${count} edited cues are`;
  return `${subject} now wider than ${content.lineWidth} columns. To break the lines anew, save as JSON and run “${command}”.`;
}

export function save(format) {
  const link = document.createElement("a");
  link.download = `${content.result.id}.${format}`;
  link.href = URL.createObjectURL(new Blob([WRITERS[format]()], { type: "application/octet-stream" }));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  notify(`Saved as ${link.download}. ${format in content.syntax ? adviceOnWidth() : ""}`);
  markSaved();
}
