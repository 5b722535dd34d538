// The sound and its clock.
//
// The audio runs late by its codec's delay, and browsers start at one of its frames, whatever time they
// report. So we ask for the frame in which a time lies, and show that time until it is reached.

import { byId } from "./words.js";

export const ROUNDING = 0.002; // seconds by which a browser may round a time down

export const audio = byId("audio");
export const duration = Number(byId("position").max);

const [frameSeconds, delay] = [audio.dataset.frame, audio.dataset.delay].map(Number);
const clamped = (time) => Math.min(Math.max(time, 0), duration);
let sought = 0;

export function decode(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const characters = atob(base64);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

export function loadSound() {
  const pieces = [...document.querySelectorAll("script.sound")].map((element) => {
    element.remove();
    return new Blob([decode(element.textContent)]);
  });
  audio.src = URL.createObjectURL(new Blob(pieces, { type: "audio/mpeg" }));
}

export function now() {
  const time = audio.currentTime - delay;
  return clamped(time < sought && time > sought - frameSeconds - ROUNDING ? sought : time);
}

export function setTime(time) {
  sought = clamped(time);
  audio.currentTime = Math.floor((sought + delay) / frameSeconds) * frameSeconds + ROUNDING / 2;
}

export function play() {
  audio.play().catch(() => {}); // a quick pause rejects it; true faults raise the "error" event
}

/** How many of these items, which are in order, start at or before a time. */
export function countUntil(items, time) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (items[middle].start <= time + ROUNDING) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(rest)}`;
}
