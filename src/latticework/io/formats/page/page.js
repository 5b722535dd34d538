// The player. The words and their times are already in the page, as the children of its paragraphs.

const LEAD_IN = 0.5; // seconds played before a place to check
const LINGER = 0.25; // seconds for which a word stays lit in the pause after it
const JUST_HEARD = 3; // seconds after its start in which "next" does not pass over a place
const SKIP = 5; // seconds
const SLACK = 0.002; // seconds by which a browser may round a time down
const DETAIL_SCALE = 150; // pixels a second

const byId = (id) => document.getElementById(id);
const [audio, text, position, status] = ["audio", "text", "position", "status"].map(byId);
const duration = Number(position.max);
const peaks = decode(byId("peaks").textContent);
const peakRate = Number(byId("peaks").dataset.rate);

const words = readWords();
const spoken = words.filter((word) => word.kind !== "unspoken");
const openings = spoken.filter((word, i) => word.element.parentNode !== spoken[i - 1]?.element.parentNode);
const places = words.filter((word, i) => word.kind && word.kind !== words[i - 1]?.kind);

let current = null; // the word that is lit
let chosen = -1; // the index of the place that was jumped to, until the listener goes elsewhere

// Reading the page

function decode(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const characters = atob(base64);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

function loadSound() {
  const pieces = [...document.querySelectorAll("script.sound")].map((element) => {
    element.remove();
    return new Blob([decode(element.textContent)]);
  });
  audio.src = URL.createObjectURL(new Blob(pieces, { type: "audio/mpeg" }));
}

/** Words and gaps, in order. An unspoken word sits at the end of what was said before it. */
function readWords() {
  let end = 0;
  return [...text.querySelectorAll("p > :not(br)")].map((element) => {
    const start = Number(element.getAttribute("data-start") ?? end);
    end = Number(element.getAttribute("data-end") ?? end);
    return { element, start, end, kind: element.className };
  });
}

/** How many of these items, which are in order, start at or before a time. */
function countUntil(items, time) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (items[middle].start <= time + SLACK) low = middle + 1;
    else high = middle;
  }
  return low;
}

function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(rest)}`;
}

// The clock. The audio runs late by its codec's delay, and browsers start at one of its frames, whatever
// time they report. So we ask for the frame in which a time lies, and show that time until it is reached.

const [frameSeconds, delay] = [audio.dataset.frame, audio.dataset.delay].map(Number);
const clamped = (time) => Math.min(Math.max(time, 0), duration);
let sought = 0;

function now() {
  const time = audio.currentTime - delay;
  return clamped(time < sought && time > sought - frameSeconds - SLACK ? sought : time);
}

function setTime(time) {
  sought = clamped(time);
  audio.currentTime = Math.floor((sought + delay) / frameSeconds) * frameSeconds + SLACK / 2;
}

// Waveforms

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

let outline = []; // the mean peak in each column of the overview

function measureOutline(columns) {
  const share = (duration * peakRate) / columns;
  const means = Array.from({ length: columns }, (_, i) => {
    const part = peaks.subarray(i * share, (i + 1) * share + 1);
    return part.reduce((sum, peak) => sum + peak, 0) / part.length;
  });
  const highest = Math.max(...means, 1);
  return means.map((mean) => (255 * mean) / highest);
}

function drawOverview(time) {
  const paint = painter(byId("overview"));
  const { context, width, height, use } = paint;
  if (outline.length !== width) outline = measureOutline(width);
  const scale = width / duration;
  drawBars(paint, outline, { left: 0, step: 1, height: height - 5, playhead: time * scale });
  places.forEach((place, i) => {
    if (place.kind !== places[i - 1]?.kind) use(place.kind);
    const x = Math.min(place.start * scale, width - 2);
    context.fillRect(x, height - 4, Math.max((place.end - place.start) * scale, 2), 4);
  });
}

/** The time at the left edge of the detail, which keeps the playhead in its middle where it can. */
function detailStart(time) {
  const span = byId("detail").clientWidth / DETAIL_SCALE;
  return Math.max(Math.min(time - span / 2, duration - span), 0);
}

function drawDetail(time) {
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
    use(word === current ? "accent" : word.kind || "faint");
    context.fillText(word.element.textContent.slice(0, 200), left + 1, height - 5, Math.max(room - 3, 1));
    context.globalAlpha = 0.13;
    context.fillRect(left, 0, x(word.end) - left - 1, height);
    context.globalAlpha = 1;
  }
  const first = Math.floor(from * peakRate);
  const bars = { left: x(first / peakRate), step: DETAIL_SCALE / peakRate, height: height - 18 };
  drawBars(paint, peaks.subarray(first, to * peakRate + 1), { ...bars, playhead: x(time) });
}

// Following the audio

function isInView(word, margin = 0) {
  const { top } = word.element.getBoundingClientRect();
  return top >= document.querySelector("header").offsetHeight && top < innerHeight - margin;
}

function reveal(word) {
  if (!word || isInView(word, innerHeight / 6)) return;
  // Paragraphs take their true height only once they are near the screen, which moves what follows them.
  const scroll = () => {
    const header = document.querySelector("header").offsetHeight;
    scrollBy(0, word.element.getBoundingClientRect().top - header - (innerHeight - header) / 3);
  };
  scroll();
  requestAnimationFrame(() => requestAnimationFrame(scroll));
}

function light(word) {
  if (word === current) return;
  current?.element.removeAttribute("aria-current");
  word?.element.setAttribute("aria-current", "true");
  current = word;
}

let latest = null; // the last word that has begun

function update() {
  const time = now();
  const word = spoken[countUntil(spoken, time) - 1];
  // A reader who has scrolled away is left there.
  if (word !== latest && latest && !audio.paused && isInView(latest)) reveal(word);
  latest = word;
  light(word && time < word.end + LINGER ? word : null);
  position.value = time;
  const reading = `${clock(time)} / ${clock(duration)}`;
  if (byId("clock").textContent !== reading) {
    byId("clock").textContent = reading;
    position.setAttribute("aria-valuetext", clock(time));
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

// Moving

function choose(index) {
  places[chosen]?.element.classList.remove("chosen");
  chosen = index;
  const place = places[chosen];
  place?.element.classList.add("chosen");
  const count = `${places.length || "No"} ${places.length === 1 ? "place" : "places"} to check`;
  const report = place ? `${chosen + 1} of ${places.length}: ${place.element.title}` : count;
  if (status.textContent !== report) status.textContent = report;
}

/** Go to a time, and bring a word into view: by default, the one that is said then. */
function seek(time, word = spoken[Math.max(countUntil(spoken, time) - 1, 0)]) {
  setTime(time);
  latest = null;
  choose(-1);
  update();
  reveal(word);
}

function play() {
  audio.play().catch(() => {}); // a quick pause rejects it; true faults raise the "error" event
}

const togglePlay = () => (audio.paused ? play() : audio.pause());

/** Go to the next (1) or the previous (-1) of these words. */
function step(items, direction) {
  const item = items[countUntil(items, now()) - 1 + direction] ?? (direction < 0 && items[0]);
  if (item) seek(item.start, item);
}

/** Play the next (1) or the previous (-1) place to check. The list wraps around. */
function jump(direction) {
  if (!places.length) return;
  const passed = countUntil(places, now() - (chosen < 0 ? 2 * SLACK : JUST_HEARD));
  const onward = Math.max(passed, chosen + 1);
  const back = (passed > chosen + 1 || chosen < 0 ? passed : chosen) - 1;
  const index = ((direction > 0 ? onward : back) + places.length) % places.length;
  seek(places[index].start - LEAD_IN, places[index]);
  choose(index);
  play();
}

const KEYS = {
  " ": togglePlay,
  k: togglePlay,
  j: () => seek(now() - SKIP),
  l: () => seek(now() + SKIP),
  n: (shift) => jump(shift ? -1 : 1),
  p: () => jump(-1),
  arrowleft: (shift) => step(shift ? openings : spoken, -1),
  arrowright: (shift) => step(shift ? openings : spoken, 1),
};

addEventListener("keydown", (event) => {
  const action = KEYS[event.key.toLowerCase()];
  const pressesControl = event.key === " " && event.target.matches("button, select");
  if (!action || pressesControl || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action(event.shiftKey);
});

text.addEventListener("click", (event) => {
  const word = words.find(({ element }) => element === event.target);
  if (!word || !getSelection().isCollapsed) return; // a drag selects text
  seek(word.start, null);
  play();
});

for (const [id, action] of [["play", togglePlay], ["previous", () => jump(-1)], ["next", () => jump(1)]]) {
  byId(id).addEventListener("click", (event) => {
    if (event.detail) byId(id).blur(); // after a click with the mouse, Space still means play
    action();
  });
}
byId("detail").addEventListener("click", ({ offsetX }) => seek(detailStart(now()) + offsetX / DETAIL_SCALE));
byId("speed").addEventListener("change", ({ target }) => (audio.playbackRate = Number(target.value)));
position.addEventListener("input", () => seek(Number(position.value)));

for (const name of ["play", "pause", "seeked"]) {
  audio.addEventListener(name, () => {
    byId("play").setAttribute("aria-label", audio.paused ? "Play" : "Pause");
    animate();
  });
}
audio.addEventListener("error", () => (status.textContent = "This browser cannot play MP3 audio"));
addEventListener("resize", update);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);

// Starting

for (const { element, start } of openings) element.parentNode.dataset.time = clock(start);
for (const item of byId("legend").children) item.hidden = !places.some(({ kind }) => kind === item.className);
byId("previous").disabled = byId("next").disabled = !places.length;
loadSound();
choose(-1);
update();
