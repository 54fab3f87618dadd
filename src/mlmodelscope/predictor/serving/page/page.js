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
    const text = JSON.stringify(result, null, 1);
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

function show(picture, result) {
  const canvas = byId("picture");
  canvas.hidden = !picture;
  if (picture) {
    Object.assign(canvas, { width: picture.width, height: picture.height });
    canvas.getContext("2d").drawImage(picture, 0, 0);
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
    if (request !== latestRequest) return;
    show(picture, result);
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
