// The viewer's data, fetched from `harvest view` or read from this file. Text only ever enters the page as text.
const byId = (id) => document.getElementById(id);
const viewer = byId("viewer"), served = "version" in viewer.dataset;
const fetched = new Map(), parsed = {};
const MAX_FETCHED = 500;
const LEFT_OUT = "Left out to keep this file small. `harvest view` shows it.";
let indexing;

function make(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), typeof properties === "string" ? { className: properties } : properties);
  made.append(...children.filter(Boolean));
  return made;
}

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const within = (value, least, most) => Math.min(Math.max(value, least), most);
const embedded = (name) => (parsed[name] ??= JSON.parse(byId(`viewer-${name}`).textContent));
const pictureUrl = (url) => (served ? url : embedded("pictures")[embedded("answers")[url]]);

async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("`harvest view` did not answer. If it has stopped, start it again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error((await response.json()).message);
  return response;
}

// Asks for several things in one request. Each is null if an offline file leaves it out, or its files are gone.
async function loadAll(paths) {
  if (!served) return paths.map((path) => embedded("answers")[path] ?? null);
  if (fetched.size > MAX_FETCHED) fetched.clear();
  const wanted = paths.filter((path) => !fetched.has(path));
  const answers = wanted.length && request(`data?${new URLSearchParams(wanted.map((path) => ["path", path]))}`).then((response) => response.json());
  wanted.forEach((path, at) => {
    fetched.set(path, answers.then((all) => all[at]));
    fetched.get(path).catch(() => fetched.delete(path));
  });
  return Promise.all(paths.map((path) => fetched.get(path)));
}

const load = async (...parts) => (await loadAll([parts.join("/")]))[0];

function loadIndex() {
  return (indexing ??= load("index").then(buildIndex, (error) => {
    indexing = null;
    throw error;
  }));
}

function buildIndex([index, rows]) {
  const counts = new Map();
  index.runs = new Map();
  for (const task of index.tasks) task.runs = [];
  for (const [id, task, harness, conditions, purpose, status, score, judged, steps, source] of rows) {
    const family = `${task}/${harness}`;
    counts.set(family, (counts.get(family) ?? 0) + 1);
    const run = {
      id, purpose, status, score, judged, steps, source, conditions, modes: [], signals: [],
      task: index.tasks[task], harness: index.harnesses[harness], number: counts.get(family),
    };
    index.runs.set(id, run);
    run.task.runs.push(run);
  }
  for (const kind of ["modes", "signals"]) {
    for (const tag of index[kind]) for (const id of tag.runs) index.runs.get(id)?.[kind].push(tag);
  }
  index.named = !index.imported || index.harnesses.length > 1;
  return index;
}

const runName = (run) => `Run ${run.number}${run.purpose && ` (${run.purpose})`}`;
const signalName = (id) => id.replaceAll("_", " ");

function outcomeBadge(run) {
  if (run.score === null) return make("span", "badge", run.status === "unscored" ? "no score" : run.status);
  const failure = { crashed: "crashed", timed_out: "timed out" }[run.status] ?? "failed";
  const partial = `scored ${within(Math.round(100 * run.score), 1, 99)}%`;
  const outcome = run.score >= 1 ? "passed" : run.score ? partial : failure;
  return make("span", `badge ${run.score >= 1 ? "good" : "bad"}`, outcome, run.judged && " (judged)");
}

// Draws a part again. If that removes the focused control, the focus goes to its like, or else to the viewer.
function redraw(parent, ...children) {
  const focused = parent.contains(document.activeElement) && keyOf(document.activeElement, parent);
  parent.replaceChildren(...children.filter(Boolean));
  if (focused !== false) (landmarks(parent).get(focused) ?? viewer).focus({ preventScroll: true });
}

// Names the elements that a reader can be at, so that each is found again in a reloaded or updated page.
function landmarks(root, selector = "[id], details, summary, a[href], button, input, select, textarea, h2, h3") {
  const found = new Map(), counts = new Map();
  for (const each of root.querySelectorAll(selector)) {
    const heading = each.localName === "details" ? each.querySelector("summary") : each;
    const words = each.dataset.key ?? each.getAttribute("href") ?? each.getAttribute("name") ?? (heading?.querySelector("h3") ?? heading)?.textContent;
    const owner = each.parentElement.closest("[id]")?.id;
    const subject = [...(each.form?.querySelectorAll("[type=hidden]") ?? [])].map((field) => field.value);
    const name = each.id || [owner, each.form?.getAttribute("action"), subject, each.localName, words].join("|");
    counts.set(name, (counts.get(name) ?? 0) + 1);
    found.set(`${name}|${counts.get(name)}`, each);
  }
  return found;
}

const keyOf = (element, root, selector) => [...landmarks(root, selector)].find(([, each]) => each === element)?.[0];

function reveal(element) {
  for (let each = element.closest("details"); each; each = each.parentElement.closest("details")) {
    if (!each.querySelector("summary")?.contains(element)) each.open = true;
  }
}
