// Whatever comes from a model or a manifest is set as text, never as markup.
const byId = (id) => document.getElementById(id);
const LONGEST_JSON = 5000;
let lastFile = null;
let latestRequest = 0;

function say(text, isError = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("error", isError);
}

async function call(path, options = {}) {
  const token = byId("token").value.trim();
  const response = await fetch(path, { ...options, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (response.status === 401) byId("sign-in").hidden = false;
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  return reply;
}

async function listModels() {
  try {
    const { models } = await call("v1/models");
    const path = ({ name, version }) => `${encodeURIComponent(name)}/versions/${encodeURIComponent(version)}`;
    byId("model").replaceChildren(...models.map((model) => new Option(`${model.name} ${model.version}`, path(model))));
    byId("sign-in").hidden = true;
    say("");
  } catch (error) {
    say(error.message, true);
  }
}

function describe(result) {
  if (!Array.isArray(result) || !result.length || !result.every((entry) => entry?.label !== undefined)) {
    const text = JSON.stringify(result, (key, value) => (key === "png" ? "…" : value), 1);
    const shown = text.length > LONGEST_JSON ? `${text.slice(0, LONGEST_JSON)}…` : text;
    return Object.assign(document.createElement("pre"), { textContent: shown });
  }
  const table = document.createElement("table");
  for (const { label, probability, score } of result) {
    const row = table.insertRow();
    row.insertCell().textContent = label;
    row.insertCell().textContent = probability === undefined ? score?.toPrecision(4) : `${(100 * probability).toFixed(1)}%`;
  }
  return table;
}

// The same numbers as `predict --draw`.
const MASK_OPACITY = 0.45;
const VISIBLE = 0.5;
const COCO_LIMBS = [
  [0, 1], [0, 2], [1, 3], [2, 4], [5, 6], [5, 7], [7, 9], [6, 8], [8, 10],
  [5, 11], [6, 12], [11, 12], [11, 13], [13, 15], [12, 14], [14, 16],
];
const color = (index) => `hsl(${((index * 0.618) % 1) * 360} 90% 60%)`;
const share = ({ probability }) => (probability === undefined ? "" : ` ${Math.round(100 * probability)}%`);

function openRaster({ png }) {
  return createImageBitmap(new Blob([Uint8Array.from(atob(png), (letter) => letter.charCodeAt(0))]));
}

// `classes` maps each grey level of the mask to the class that it stands for.
async function tinted(raster, classes) {
  const pen = new OffscreenCanvas(raster.width, raster.height).getContext("2d", { willReadFrequently: true });
  const palette = new Uint32Array(256);
  for (const [level, index] of classes) {
    pen.fillStyle = color(index);
    pen.fillRect(0, 0, 1, 1);
    [palette[level]] = new Uint32Array(pen.getImageData(0, 0, 1, 1).data.buffer);
  }
  pen.drawImage(await openRaster(raster), 0, 0);
  const pixels = pen.getImageData(0, 0, raster.width, raster.height);
  const words = new Uint32Array(pixels.data.buffer);
  for (let at = 0; at < words.length; at++) words[at] = palette[pixels.data[4 * at]];
  pen.putImageData(pixels, 0, 0);
  return pen.canvas;
}

const detections = (result) =>
  Array.isArray(result) ? result.filter((entry) => Array.isArray(entry?.box) && entry.index >= 0).reverse() : [];

// What lies between the picture and the boxes, each with the box that it covers and its opacity.
function layers(result) {
  const layer = async (image, { box }, opacity) => ({ image: await image, box, opacity });
  if (result?.image?.png) return [layer(openRaster(result.image), result.image, 1)];
  if (result?.mask?.png && Array.isArray(result.classes)) {
    // A canvas keeps only the high byte of a 16-bit mask, which is not enough to tell classes apart.
    if (result.classes.some(({ index }) => index > 255)) return [];
    return [layer(tinted(result.mask, result.classes.map(({ index }) => [index, index])), result.mask, MASK_OPACITY)];
  }
  return detections(result)
    .filter(({ mask }) => mask?.png)
    .map(({ mask, index }) => layer(tinted(mask, [[255, index]]), mask, MASK_OPACITY));
}

function drawDetection(pen, entry) {
  const { width, height } = pen.canvas;
  const line = Math.max(2, Math.round(Math.max(width, height) / 320));
  const size = Math.max(13, Math.floor(Math.max(width, height) / 40));
  const [x1, y1, x2, y2] = entry.box.map((edge, at) => Math.min(Math.max(edge, 0), at % 2 ? height : width));
  Object.assign(pen, { lineWidth: line, font: `${size}px system-ui, sans-serif`, textBaseline: "top" });
  pen.strokeStyle = pen.fillStyle = color(entry.index);
  pen.strokeRect(x1, y1, x2 - x1, y2 - y1);
  const points = (entry.keypoints ?? []).map(([x, y, score]) => (score >= VISIBLE ? [x, y] : null));
  for (const [one, other] of points.length === 17 ? COCO_LIMBS : []) {
    if (points[one] && points[other]) pen.stroke(new Path2D(`M${points[one]}L${points[other]}`));
  }
  for (const [x, y] of points.filter(Boolean)) {
    pen.beginPath();
    pen.arc(x, y, 2 * line, 0, 2 * Math.PI);
    pen.fill();
  }
  const text = `${entry.label}${share(entry)}`;
  const tag = [pen.measureText(text).width + 2 * line, size + 2 * line];
  const [left, top] = [Math.max(Math.min(x1, width - tag[0]), 0), Math.max(y1 - tag[1], 0)];
  pen.fillRect(left, top, ...tag);
  pen.fillStyle = "black";
  pen.fillText(text, left + line, top + line);
}

function show(picture, result, overlays) {
  const canvas = byId("picture");
  canvas.hidden = !picture;
  if (picture) {
    Object.assign(canvas, { width: picture.width, height: picture.height });
    const pen = canvas.getContext("2d");
    pen.drawImage(picture, 0, 0);
    for (const { image, box: [x1, y1, x2, y2], opacity } of overlays) {
      pen.globalAlpha = opacity;
      pen.drawImage(image, x1, y1, x2 - x1, y2 - y1);
    }
    pen.globalAlpha = 1;
    for (const entry of detections(result)) drawDetection(pen, entry);
  }
  byId("result").replaceChildren(describe(result));
}

async function predict(file) {
  if (!file) return;
  lastFile = file;
  const request = ++latestRequest;
  const started = performance.now();
  byId("result").replaceChildren();
  byId("picture").hidden = true;
  say("Running…");
  try {
    const [{ result }, picture] = await Promise.all([
      call(`v1/models/${byId("model").value}/predict`, { method: "POST", body: file }),
      createImageBitmap(file).catch(() => null),
    ]);
    const overlays = picture ? await Promise.all(layers(result)) : [];
    if (request !== latestRequest) return;
    show(picture, result, overlays);
    say(`${file.name}: ${Math.round(performance.now() - started)} ms`);
  } catch (error) {
    if (request === latestRequest) say(error.message, true);
  }
}

byId("file").addEventListener("change", (event) => {
  predict(event.target.files[0]);
  event.target.value = "";
});
byId("model").addEventListener("change", () => predict(lastFile));
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  listModels();
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", type === "dragover");
    if (type === "drop") predict(event.dataTransfer.files[0]);
  });
}
listModels();
