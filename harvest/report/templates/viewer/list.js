// The list of runs. Most filters need only the index. Words and signals are in the runs' own files, so the
// server looks through those in batches, and the list fills as it goes.
const PAGE_ROWS = 50, BATCH_RUNS = 1000;
const filters = Object.fromEntries([...byId("filters").querySelectorAll("[name]")].map((field) => [field.name, field]));
const OUTCOMES = {
  passed: (run) => run.score >= 1,
  failed: (run) => run.score !== null && run.score < 1,
  crashed: (run) => run.status === "crashed" || run.status === "timed_out",
  unscored: (run) => run.score === null,
};
const searches = { text: {}, signal: {} };
const optionsDrawn = {};
let rowsDrawn;

function fillFilters(index) {
  const options = {
    task: index.tasks.map(({ id }) => [id, id]),
    mode: index.modes.map(({ id, label }) => [id, label]),
    signal: index.signals.map(({ id, label }) => [id, `${signalName(id)}: ${label}`]),
    harness: index.harnesses.map(({ id, name }) => [id, name]),
    outcome: Object.keys(OUTCOMES).map((name) => [name, name]),
  };
  for (const [name, pairs] of Object.entries(options)) {
    const select = filters[name], value = place[name] ?? "";
    if (optionsDrawn[name] !== pairs.join()) select.replaceChildren(new Option("Any", ""), ...pairs.map(([id, label]) => new Option(label, id)));
    optionsDrawn[name] = pairs.join();
    if (![...select.options].some((option) => option.value === value)) select.append(new Option(`${value} (not found)`, value));
    select.value = value;
  }
  filters.harness.previousElementSibling.textContent = index.imported ? "Arm" : "Harness";
  if (filters.text.value !== (place.text ?? "")) filters.text.value = place.text ?? "";
}

// Whether a run has the text or the signal; undefined while only the server can tell.
function has(run, kind) {
  const { value, known } = searches[kind];
  if (!value) return true;
  if (!known.has(run.id)) {
    const listed = kind === "signal" ? run.signals.some(({ id }) => id === value) : holdsText([run.id, run.task.id, run.task.instruction], value);
    known.set(run.id, listed || (served ? undefined : embeddedHas(run, kind, value)));
  }
  return known.get(run.id);
}

const holdsText = (texts, wanted) => texts.some((text) => text?.toLowerCase().includes(wanted));

function embeddedHas(run, kind, value) {
  const answers = embedded("answers"), data = answers[`runs/${run.id}`];
  if (kind === "signal") return answers[`facts/${run.id}`]?.signals.some(([id]) => id === value) ?? false;
  const said = (data?.steps ?? []).flatMap((step) => [step.words, step.logged ?? step.action]);
  return holdsText([...said, ...(data?.findings ?? []).flatMap((each) => [each.did, each.machine, each.mechanism])], value);
}

async function showList(index, current, arriving) {
  showPart("list-view", "Runs", index.imported ? "The runs that were diagnosed." : "Runs of the search tasks. Those of validation and test tasks are never shown.");
  fillFilters(index);
  if (arriving) {
    viewer.scrollTop = 0;
    (matchMedia("(pointer: coarse)").matches ? viewer : filters.text).focus();
  }
  for (const [kind, value] of [["text", place.text?.trim().toLowerCase()], ["signal", place.signal]]) {
    if (searches[kind].value !== value) searches[kind] = { value, known: new Map() };
  }
  const outcome = Object.hasOwn(OUTCOMES, place.outcome) ? OUTCOMES[place.outcome] : () => !place.outcome;
  const candidates = [...index.runs.values()].filter((run) => outcome(run)
    && (!place.task || run.task.id === place.task) && (!place.harness || run.harness.id === place.harness)
    && (!place.mode || run.modes.some(({ id }) => id === place.mode)));
  searchRuns(index, candidates, current).catch((error) => current() && notify(error.message, true));
}

async function searchRuns(index, candidates, current) {
  while (current()) {
    const possible = candidates.filter((run) => has(run, "text") !== false && has(run, "signal") !== false);
    const { true: found = [], false: open = [] } = Object.groupBy(possible, (run) => Boolean(has(run, "text") && has(run, "signal")));
    drawList(index, found, open.length);
    if (!open.length) return;
    const kind = has(open[0], "text") ? "signal" : "text", { value, known } = searches[kind];
    const batch = open.filter((run) => !known.get(run.id)).slice(0, BATCH_RUNS).map((run) => run.id);
    const answers = await (await request(`matches?${new URLSearchParams({ [kind]: value, runs: batch })}`)).json();
    answers.forEach((answer, at) => known.set(batch[at], answer));
  }
}

function drawList(index, found, unchecked) {
  const pages = Math.max(1, Math.ceil(found.length / PAGE_ROWS)), asked = Math.max(1, parseInt(place.page) || 1);
  const page = unchecked ? asked : Math.min(asked, pages), rows = found.slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS);
  if (page !== asked) change({ page: page > 1 && page });
  const partial = index.runs.size < index.total ? ` This file holds ${index.runs.size} of ${counted(index.total, "run")}; \`harvest view\` has them all.` : "";
  const count = unchecked ? `${counted(found.length, "run")} so far, with ${unchecked.toLocaleString("en")} still to look through…`
    : found.length ? `${counted(found.length, "run")}.` : index.total ? "No run matches." : "No run has finished yet.";
  const filtered = Object.keys(filters).some((name) => place[name]);
  const clear = make("button", { className: "more", onclick: () => filter(Object.fromEntries(Object.keys(filters).map((name) => [name, null]))) }, "Clear the filters");
  redraw(byId("list-status"), count, partial, " ", filtered && clear);
  if (rowsDrawn?.length !== rows.length || rows.some((run, at) => run !== rowsDrawn[at])) {
    redraw(byId("run-list"), ...rows.map((run) => listRow(index, run)));
  }
  rowsDrawn = rows;
  byId("page-number").textContent = `Page ${page} of ${Math.max(page, pages)}`;
  byId("page-number").parentElement.hidden = Math.max(page, pages) === 1;
  for (const [id, to] of [["page-back", page - 1], ["page-on", page + 1]]) {
    byId(id).ariaDisabled = to < 1 || (to > pages && to > page);
    byId(id).onclick = () => byId(id).ariaDisabled === "false" && filter({ page: to > 1 && to }).then(() => byId("run-list").querySelector("a")?.focus());
  }
  viewer.ariaBusy = unchecked > 0;
}

function listRow(index, run) {
  const about = [index.named && run.harness.name, runName(run), counted(run.steps, "step")].filter(Boolean).join(" · ");
  return make("li", "", make("a", { href: formatPlace({ run: run.id }) }, outcomeBadge(run),
    make("span", "row-task", make("b", "", run.task.instruction ?? run.task.id), run.task.instruction && make("code", "", run.task.id)),
    make("span", "row-about", about, ...run.modes.map(({ label }) => make("small", "", label)))));
}

function filter(fields, continuous) {
  change({ page: null, ...fields }, continuous);
  return show();
}

byId("filters").oninput = ({ target }) => filter({ [target.name]: target.value }, target === filters.text);
