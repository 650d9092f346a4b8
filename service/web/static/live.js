// Keeps the live view's panel current, and sends each tap at once. The server draws all of it.

import { call, confirmed, fail, parse } from "./forms.js";

const panel = document.getElementById("panel");
const PATIENCE_MS = 5000; // The server answers at least every two seconds.
const MISTAP_MS = 400;

let choice = {}; // The frame and lesions that a person chose, which hold until the next capture.
let stamp = "";
let shown = "";
let waiting = new AbortController();
let subjectSince = 0;
let saved = { study: "", version: 0 };
let taps = Promise.resolve();

const procedure = () => panel.querySelector(".procedure")?.dataset ?? {};
const subject = ({ study, frame, lesions }) => `${study} ${frame} ${lesions}`;
const key = (button) => button && JSON.stringify(button.dataset);

function draw(html) {
  if (html === shown) return;
  shown = html;
  const before = { ...procedure() };
  const fresh = parse(html).body;
  const pictures = new Map([...panel.querySelectorAll("img")].map((image) => [image.getAttribute("src"), image]));
  for (const image of fresh.querySelectorAll("img")) {
    const loaded = pictures.get(image.getAttribute("src"));
    if (loaded) image.replaceWith(loaded);
  }
  const focused = key(document.activeElement.closest("#panel button"));
  const scrolled = [".strip", ".lesions"].map((part) => [part, panel.querySelector(part)?.scrollLeft, panel.querySelector(part)?.scrollTop]);
  panel.replaceChildren(...fresh.childNodes);

  if (procedure().newest === before.newest) {
    for (const [part, left, top] of scrolled) panel.querySelector(part)?.scrollTo(left, top);
    [...panel.querySelectorAll("button")].find((button) => key(button) === focused)?.focus();
  } else if (subject(procedure()) !== subject(before)) {
    subjectSince = performance.now();
  }
  if (procedure().study !== before.study) {
    document.getElementById("question").close();
    fail("");
  }
  const spoken = document.getElementById("spoken");
  const news = panel.querySelector(".news")?.innerText ?? "";
  if (spoken.textContent !== news) spoken.textContent = news;
}

// Without a connection we can't know that the patient is still the same, so the results go.
function show(problem) {
  if (problem) {
    stamp = "";
    draw("");
  }
  for (const id of ["lost", "logged-out"]) document.getElementById(id).hidden = id !== problem;
}

async function watch() {
  for (;;) {
    const request = (waiting = new AbortController());
    const timer = setTimeout(() => request.abort(), PATIENCE_MS);
    const query = new URLSearchParams({ room: panel.dataset.room, after: stamp });
    for (const name of ["newest", "frame"]) if (choice[name]) query.set(name, choice[name]);
    for (const number of choice.lesions?.match(/\d+/g) ?? []) query.append("lesion", number);
    try {
      const response = await fetch(`/live/panel?${query}`, { signal: request.signal, redirect: "error" });
      if (response.ok) {
        draw(await response.text());
        stamp = response.headers.get("X-Stamp");
        show(null);
        continue;
      }
      show(response.status === 401 ? "logged-out" : "lost");
    } catch {
      if (request.signal.reason === "superseded") continue;
      show("lost");
    } finally {
      clearTimeout(timer);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

function choose({ frame, lesions }) {
  choice = { newest: procedure().newest, frame, lesions };
  stamp = "";
  waiting.abort("superseded");
}

// Taps go in turn, each with the version that the one before it made.
function send(edit, { study, version }) {
  taps = taps.then(async () => {
    const latest = Math.max(version, saved.study === study ? saved.version : 0);
    const response = await call("POST", `/api/v1/studies/${study}/edits`, { version: latest, edits: [edit] });
    if (response) saved = { study, ...(await response.json()) };
  });
}

panel.addEventListener("click", async ({ target }) => {
  const button = target.closest("button");
  const seen = { ...procedure() };
  if (!button) return;
  if ("end" in button.dataset) {
    if (await confirmed(button)) taps = taps.then(() => call("POST", `/api/v1/studies/${seen.study}/end`));
  } else if (!button.dataset.edit) {
    choose(button.dataset);
  } else if (performance.now() - subjectSince < MISTAP_MS) {
    // The finger was already on its way to the picture before this one.
    fail("A new capture has just arrived, so that tap was not used. Tap again.");
  } else {
    send(JSON.parse(button.dataset.edit), seen);
    choose(seen);
  }
});

// A tablet must not sleep in mid-procedure. One that did must not wake up on an earlier patient.
function wake() {
  if (document.hidden) return;
  navigator.wakeLock?.request().catch(() => {});
  draw("");
  choose(choice);
}
document.addEventListener("visibilitychange", wake);
wake();
watch();
