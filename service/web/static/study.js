// Gathers a study's changed controls into one save, and works its pictures.

import { call } from "./forms.js";

const form = document.getElementById("edits");
const bar = document.getElementById("save");
const all = (selector, within = form) => [...within.querySelectorAll(selector)];

function isChanged(control) {
  if (control.type === "checkbox") return control.checked !== control.defaultChecked;
  if (!control.options) return control.value !== control.defaultValue;
  return control.selectedIndex !== Math.max(0, [...control.options].findIndex((o) => o.defaultSelected));
}

// Entries come first and merges last, since a merged lesion's number can't be edited.
function edits() {
  const changed = all("[data-edit]").filter(isChanged);
  const found = changed
    .sort((a, b) => (a.dataset.step ?? 0) - (b.dataset.step ?? 0))
    .map(({ dataset, type, value }) => {
      const entry = value === "" ? null : type === "number" ? Number(value) : value;
      return { ...JSON.parse(dataset.edit), ...(dataset.field && { [dataset.field]: entry }) };
    });
  if (all("#exclusions input").some(isChanged)) {
    found.push({ kind: "exclusions", exclusions: all("#exclusions :checked:enabled").map((box) => box.value) });
  }
  for (const tick of all("[data-add]:checked")) {
    const dialog = tick.closest("dialog");
    const lesion = Number(dialog.querySelector("[data-belongs]").value) || null;
    found.push({ kind: "add", frame: Number(tick.dataset.add), box: boxOf(dialog), lesion });
  }
  let polyps = [];
  for (const select of all("[data-merge]").filter(isChanged)) {
    const pair = new Set([Number(select.dataset.merge), Number(select.value)]);
    const joined = polyps.filter((polyp) => [...pair].some((number) => polyp.has(number)));
    polyps = [...polyps.filter((polyp) => !joined.includes(polyp)), new Set([pair, ...joined].flatMap((set) => [...set]))];
  }
  return [...found, ...polyps.map((polyp) => ({ kind: "merge", lesions: [...polyp] }))];
}

function count() {
  const changes = edits().length;
  bar.hidden = !changes;
  bar.firstElementChild.textContent = `${changes} unsaved ${changes === 1 ? "change" : "changes"}`;
  window.onbeforeunload = changes ? (event) => event.preventDefault() : null;
}

form.addEventListener("input", ({ target }) => {
  if (target.dataset.add && target.checked) {
    const { x, y, width, height } = target.closest("dialog").querySelector(".picture > svg").viewBox.baseVal;
    setBox(target.closest("dialog"), [x + width * 0.4, y + height * 0.4, width * 0.2, height * 0.2]);
  }
  count();
});
form.addEventListener("reset", () => setTimeout(count));

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { study, version } = form.dataset;
  if (bar.hidden || bar.inert) return;
  bar.inert = true;
  if (await call("POST", `/api/v1/studies/${study}/edits`, { version: Number(version), edits: edits() })) {
    window.onbeforeunload = null;
    location.reload();
  } else bar.inert = false;
});

document.addEventListener("refreshed", ({ detail: fresh }) => {
  const finished = form.querySelector("[data-reloads]") && !fresh.querySelector("[data-reloads]");
  if (finished && bar.hidden) location.reload();
});

form.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  const { opens, closes, view, explain, layer } = button?.dataset ?? {};
  if (opens) document.getElementById(opens).showModal();
  if (closes !== undefined) button.closest("dialog").close();
  if (explain) toggleExplanation(button);
  if (layer) {
    const shown = form.classList.toggle(layer);
    all(`[data-layer=${layer}]`).forEach((twin) => (twin.ariaPressed = shown));
  }
  if (view) {
    const views = button.closest(".views");
    all("figure", views).forEach((figure, index) => (figure.hidden = index !== Number(view)));
    all("[data-view]", views).forEach((other) => (other.ariaPressed = other === button));
  }
});

async function toggleExplanation(button) {
  const picture = button.closest("dialog").querySelector(".picture");
  const path = `/api/v1/frames/${button.dataset.explain}/explanation`;
  const label = button.textContent;
  picture.querySelector(".explanation")?.remove();
  button.ariaPressed = button.ariaPressed !== "true";
  if (button.ariaPressed !== "true") return;
  Object.assign(button, { disabled: true, textContent: "Working it out…" });
  let response;
  while ((response = await call("GET", path))?.status === 202 && button.closest("dialog").open) {
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
  const ready = response?.status === 200;
  const alt = "The details that raised the malignancy score";
  if (ready) picture.append(Object.assign(new Image(), { src: path, alt, className: "explanation" }));
  Object.assign(button, { disabled: false, textContent: label, ariaPressed: ready });
}

// The box around a missed lesion, in the source's pixels.

const SIDES = ["x", "y", "width", "height"];
const boxOf = (dialog) => SIDES.map((side) => Number(dialog.querySelector(".missed").getAttribute(side)));
const adding = (target) => target.closest("dialog:has([data-add]:checked)");

function setBox(dialog, [x, y, width, height]) {
  const svg = dialog.querySelector(".picture > svg");
  const field = svg.viewBox.baseVal;
  const within = (value, least, most) => Math.round(Math.min(Math.max(value, least), most));
  const left = within(x, field.x, field.x + field.width - 8);
  const top = within(y, field.y, field.y + field.height - 8);
  const wide = within(x + width - left, 8, field.x + field.width - left);
  const high = within(y + height - top, 8, field.y + field.height - top);
  const box = svg.querySelector(".missed") ?? svg.appendChild(document.createElementNS(svg.namespaceURI, "rect"));
  box.classList.add("missed");
  [left, top, wide, high].forEach((value, index) => box.setAttribute(SIDES[index], value));
}

form.addEventListener("pointerdown", (down) => {
  const [dialog, svg] = [adding(down.target), down.target.closest(".picture > svg")];
  if (!dialog || !svg) return;
  const place = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  const from = place(down);
  svg.setPointerCapture(down.pointerId);
  svg.onpointermove = (move) => {
    const { x, y } = place(move);
    setBox(dialog, [Math.min(x, from.x), Math.min(y, from.y), Math.abs(x - from.x), Math.abs(y - from.y)]);
  };
  svg.onlostpointercapture = () => (svg.onpointermove = null);
});

form.addEventListener("keydown", (event) => {
  const dialog = adding(event.target);
  const step = { ArrowLeft: [-12, 0], ArrowRight: [12, 0], ArrowUp: [0, -12], ArrowDown: [0, 12] }[event.key];
  if (!dialog || !step || event.target.options) return;
  event.preventDefault();
  const change = event.shiftKey ? [0, 0, ...step] : [...step, 0, 0];
  setBox(dialog, boxOf(dialog).map((value, index) => value + change[index]));
});
