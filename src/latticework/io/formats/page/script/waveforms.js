// The two waveforms: the whole recording with its places to check, and the seconds around the playhead.

import { openPlaces } from "./places.js";
import { countUntil, decode, duration } from "./player.js";
import { lit } from "./reading.js";
import { byId, isOpen, spoken } from "./words.js";

const DETAIL_SCALE = 150; // pixels a second

const peaks = decode(byId("peaks").textContent);
const peakRate = Number(byId("peaks").dataset.rate);

/** Clear a canvas, at the screen's own resolution, and return what draws on it in CSS pixels. */
function painter(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const [context, style] = [canvas.getContext("2d"), getComputedStyle(canvas)];
  context.scale(devicePixelRatio, devicePixelRatio);
  const use = (colour) => (context.fillStyle = style.getPropertyValue(`--${colour}`));
  return { context, width, height, use };
}

/** Bars of these levels, from 0 to 255, the first at `left`. Those before `playhead` count as played. */
function drawBars({ context, use }, levels, { left, step, height, playhead }) {
  use("accent");
  levels.forEach((level, i) => {
    const [x, size] = [left + i * step, Math.max((level / 255) * (height - 4), 1)];
    if (x >= playhead && (i === 0 || x - step < playhead)) use("wave");
    context.fillRect(x, (height - size) / 2, step, size);
  });
  use("ink");
  context.fillRect(playhead - 1, 0, 2, height);
}

let profile = []; // the mean peak in each column of the overview

function measureProfile(columns) {
  const share = (duration * peakRate) / columns;
  const means = Array.from({ length: columns }, (_, i) => {
    const part = peaks.subarray(i * share, (i + 1) * share + 1);
    return part.reduce((sum, peak) => sum + peak, 0) / part.length;
  });
  const highest = Math.max(...means, 1);
  return means.map((mean) => (255 * mean) / highest);
}

export function drawOverview(time) {
  const paint = painter(byId("overview"));
  const { context, width, height, use } = paint;
  if (!width) return;
  if (profile.length !== width) profile = measureProfile(width);
  const scale = width / duration;
  drawBars(paint, profile, { left: 0, step: 1, height: height - 5, playhead: time * scale });
  openPlaces.forEach((place, i) => {
    if (place.mark !== openPlaces[i - 1]?.mark) use(place.mark);
    const x = Math.min(place.start * scale, width - 2);
    context.fillRect(x, height - 4, Math.max((place.end - place.start) * scale, 2), 4);
  });
}

/** The time at the left edge of the detail, which keeps the playhead in its middle where it can. */
function detailStart(time) {
  const span = byId("detail").clientWidth / DETAIL_SCALE;
  return Math.max(Math.min(time - span / 2, duration - span), 0);
}

/** The time at a point in the detail, while the playhead is at `time`. */
export const timeInDetail = (time, x) => detailStart(time) + x / DETAIL_SCALE;

export function drawDetail(time) {
  const paint = painter(byId("detail"));
  const { context, width, height, use } = paint;
  const from = detailStart(time);
  const to = from + width / DETAIL_SCALE;
  const x = (seconds) => (seconds - from) * DETAIL_SCALE;
  context.font = "12px system-ui, sans-serif";
  const last = countUntil(spoken, to);
  for (let i = Math.max(countUntil(spoken, from) - 1, 0); i < last; i++) {
    const word = spoken[i];
    const [left, room] = [x(word.start), x(spoken[i + 1]?.start ?? duration) - x(word.start)];
    use(word === lit ? "accent" : isOpen(word) ? word.mark : "faint");
    context.fillText(word.word.slice(0, 200), left + 1, height - 5, Math.max(room - 3, 1));
    context.globalAlpha = 0.13;
    context.fillRect(left, 0, x(word.end) - left - 1, height);
    context.globalAlpha = 1;
  }
  const first = Math.floor(from * peakRate);
  const bars = { left: x(first / peakRate), step: DETAIL_SCALE / peakRate, height: height - 18 };
  drawBars(paint, peaks.subarray(first, to * peakRate + 1), { ...bars, playhead: x(time) });
}
