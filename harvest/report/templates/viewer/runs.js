// Runs side by side, all at one step: the run that the address names, and then those `beside` it.
const MAX_REPEATS = 5, MAX_COLUMNS = 12, ZOOM_STEP = 1.5, PAN_PIXELS = 80, PAINT_MILLISECONDS = 80;
const slider = byId("step");
let columns = [], stepsDrawn = 0;

const areRepeats = (a, b) => a.harness === b.harness && a.conditions === b.conditions && a.purpose === b.purpose && a.purpose !== "branch";
const withRepeats = (run) => [run, ...run.task.runs.filter((other) => other !== run && areRepeats(run, other))].slice(0, MAX_REPEATS);
const firstParting = () => Math.min(...columns.map((column) => column.parting ?? Infinity));
const stepNumber = () => within(parseInt(place.step) || 1, 1, Number(slider.max));
const painted = () => new Promise((done) => setTimeout(done, served ? PAINT_MILLISECONDS : 0));
const mainScreen = () => columns.find((column) => column.screen.frame)?.screen;

async function showRuns(index, current, arriving) {
  const run = index.runs.get(place.run);
  const named = place.beside && [...new Set([place.run, ...place.beside.split(",").filter((id) => id !== "none")])];
  const missing = (named || [place.run]).find((id) => !index.runs.has(id));
  if (missing !== undefined) {
    const partial = index.runs.size < index.total ? " This file holds only some of the runs, and `harvest view` has them all." : "";
    const heldOut = index.imported ? "" : " Runs of validation and test tasks are never shown.";
    return showMessage("No such run", `There is no run “${missing}” here.${partial}${heldOut}`);
  }
  const runs = named ? named.slice(0, MAX_COLUMNS).map((id) => index.runs.get(id)) : withRepeats(run);
  const pairs = runs.slice(1).map((each) => `partings/${[run.id, each.id].sort().join("/")}`);
  const data = await loadAll([...runs.map((each) => `runs/${each.id}`), ...pairs]), partings = [null, ...data.slice(runs.length)];
  if (!current()) return;
  const kept = new Map(columns.map((column) => [column.run.id, column]));
  columns = runs.map((each) => kept.get(each.id) ?? new Column(each));
  for (const column of kept.values()) if (!columns.includes(column)) resizing.unobserve(column.screen.node);
  columns.forEach((column, at) => column.update(runs[at], data[at], partings[at], index));
  if ([...kept.keys()].join() !== runs.map((each) => each.id).join()) redraw(byId("columns"), ...columns.map((column) => column.node));
  byId("columns").classList.toggle("single", runs.length === 1);
  slider.max = Math.max(1, ...columns.map((column) => column.steps.length));
  if (!place.step && named && firstParting() < Infinity) place.step = firstParting();
  change({ step: stepNumber(), beside: runs.slice(1).map((each) => each.id).join(",") || "none" });
  showPart("run-view", run.task.instruction ?? run.task.id, run.task.instruction && make("code", "", `${run.task.id} · `), `${run.task.domain} · `,
    make("a", { href: formatPlace({ task: run.task.id }) }, "This task's runs"), " · ", make("a", { href: "#runs" }, "All runs"));
  drawChoices(index, runs);
  if (arriving) {
    viewer.scrollTop = 0;
    slider.focus({ preventScroll: true });
  }
  await drawStep();
  painted().then(() => loadFacts(index, current)).catch((error) => notify(error.message, true));
}

// Comparing frames is slow, so it comes after the screens, and one run at a time leaves the server free for them.
async function loadFacts(index, current) {
  for (const column of columns) {
    if (!current()) return;
    if (column.facts !== undefined) continue;
    column.facts = await load("facts", column.run.id);
    if (current()) column.draw(stepNumber());
  }
  const kinds = new Set(columns.flatMap((column) => column.facts?.signals ?? []).map(([kind]) => kind));
  const lines = index.signals.filter(({ id }) => kinds.has(id)).map(({ id, label }) => (
    make("p", "", make("span", "", make("a", { href: formatPlace({ signal: id }) }, signalName(id)), `: the agent ${label}.`))));
  if (current()) redraw(byId("signal-legend"), lines.length && make("p", "", "A signal is a pattern that a program found in the run."), ...lines);
}

async function drawStep() {
  const number = stepNumber(), mine = ++stepsDrawn;
  viewer.ariaBusy = "true";
  drawToolbar();
  await Promise.all(columns.map((column) => column.draw(number)));
  if (mine !== stepsDrawn || !place?.run) return;
  viewer.ariaBusy = "false";
  painted().then(() => mine === stepsDrawn && place?.run && columns.forEach((column) => column.preload(number)));
}

function drawToolbar() {
  const parting = firstParting(), zoom = zoomAsked();
  slider.value = stepNumber();
  byId("position").textContent = `Step ${slider.value} of ${slider.max}`;
  byId("side-before").ariaPressed = place.side !== "after";
  byId("side-after").ariaPressed = place.side === "after";
  byId("marks").ariaPressed = place.marks !== "off";
  byId("zoom-level").textContent = zoom ? `${Math.round(100 * zoom)}%` : "Fit";
  byId("columns").classList.toggle("zoomed", Boolean(zoom));
  Object.assign(byId("to-parting"), {
    hidden: columns.filter((column) => column.data).length < 2, disabled: parting === Infinity,
    textContent: parting === Infinity ? "They take the same actions" : `They part at step ${parting}`,
  });
}

function drawChoices(index, runs) {
  const [run] = runs, all = run.task.runs, ids = runs.map((each) => each.id), repeats = withRepeats(run);
  const nearest = (others, related) => others.find(related) ?? others.find((each) => each.number === run.number) ?? others[0];
  const comparable = all.filter((each) => each.conditions === run.conditions && each.purpose !== "branch");
  const earlier = nearest(comparable.filter((each) => each.harness.id === run.harness.base), (each) => each.id === run.source);
  const later = [...Map.groupBy(comparable.filter((each) => each.harness.base === run.harness.id), (each) => each.harness).values()]
    .slice(-3).map((others) => nearest(others, (each) => each.source === run.id));
  const offer = (words, wanted, fields) => wanted.map((each) => each.id).join() !== ids.join()
    && make("button", { onclick: () => arrange(wanted.map((each) => each.id), fields) }, words);
  redraw(byId("shortcuts"), repeats.length > 1 && offer("Beside its repeats", repeats),
    earlier && offer(index.imported ? `Beside ${earlier.harness.name}` : "Before and after its patch", [earlier, run], { step: null }),
    ...later.map((each) => offer(`Beside ${each.harness.name}`, [run, each], { step: null })));
  const [summary, body] = byId("picker").children;
  byId("picker").hidden = all.length < 2;
  summary.textContent = `Showing ${runs.length} of this task's ${counted(all.length, "run")}`;
  redraw(body, ...[...Map.groupBy(all, (each) => each.harness)].map(([harness, members]) => (
    make("p", "", index.named && make("b", "", harness.name), ...members.map((each) => {
      const shown = ids.includes(each.id), next = shown ? ids.filter((id) => id !== each.id) : [...ids, each.id];
      const button = make("button", { ariaPressed: shown, onclick: () => next.length && arrange(next) }, `${runName(each)} `, outcomeBadge(each));
      button.dataset.key = each.id;
      return button;
    })))));
}

function arrange([run, ...beside], fields) {
  change({ run, beside: beside.join(",") || "none", ...fields });
  show();
}

function adjust(fields, continuous) {
  change(fields, continuous);
  drawStep();
}

const goToStep = (number, continuous) => adjust({ step: within(number, 1, Number(slider.max)) }, continuous);
const toggleCalls = () => adjust({ calls: place.calls ? null : "open" });
const toggleMarks = () => adjust({ marks: place.marks === "off" ? null : "off" });
const goToParting = () => firstParting() < Infinity && goToStep(firstParting());
const zoomIn = () => mainScreen()?.zoomBy(ZOOM_STEP), zoomOut = () => mainScreen()?.zoomBy(1 / ZOOM_STEP);
const toggleZoom = () => (mainScreen() ? mainScreen().toggleZoom() : setZoom(null));

slider.oninput = () => goToStep(slider.valueAsNumber, true);
slider.onchange = writeAddress;
for (const [id, action] of Object.entries({
  "step-back": () => goToStep(stepNumber() - 1), "step-on": () => goToStep(stepNumber() + 1),
  "side-before": () => adjust({ side: null }), "side-after": () => adjust({ side: "after" }),
  "zoom-out": zoomOut, "zoom-level": toggleZoom, "zoom-in": zoomIn, marks: toggleMarks, "to-parting": goToParting,
})) byId(id).onclick = action;

addEventListener("keydown", (event) => {
  const typing = event.target.matches("textarea, select, input:not([type=range])");
  if (!place?.run || byId("run-view").hidden || typing || event.altKey || event.ctrlKey || event.metaKey) return;
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  const action = way && event.shiftKey ? () => mainScreen()?.panBy(way[0] * PAN_PIXELS, way[1] * PAN_PIXELS, event.repeat) : {
    arrowleft: () => goToStep(stepNumber() - 1, event.repeat), arrowright: () => goToStep(stepNumber() + 1, event.repeat),
    home: () => goToStep(1), end: () => goToStep(Infinity), a: () => adjust({ side: place.side === "after" ? null : "after" }),
    "+": zoomIn, "=": zoomIn, "-": zoomOut, z: toggleZoom, m: toggleMarks, p: goToParting, r: toggleCalls,
  }[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
});
