// Shows the runs that the address names: #runs-TASK-RUN-STEP. Text only ever enters the page as text.
const byId = (id) => document.getElementById(id);
const viewer = byId("viewer"), slider = byId("step");
let tasks, frames, task, cited;

function element(name, className, ...children) {
  const made = Object.assign(document.createElement(name), { className });
  made.append(...children);
  return made;
}

function shape(name, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  return made;
}

function screen(scene, ended) {
  const frame = scene && (ended || byId("after").checked ? scene.after : scene.before);
  if (frame == null || !scene.size) {
    return element("div", "absent", task.pictured ? "No picture" : "Left out to keep this file small");
  }
  const [width, height] = scene.size;
  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Screenshot" });
  svg.append(shape("image", { href: frames[frame], width, height }));
  if (ended) return svg;
  for (const [x, y, across, down] of scene.boxes) {
    svg.append(shape("rect", { x: x - 2, y: y - 2, width: across + 4, height: down + 4 }));
  }
  // A point outside the screen shows on its edge.
  const within = (value, most) => Math.min(Math.max(value, 0), most);
  for (const [x, y] of scene.points) {
    svg.append(shape("circle", { cx: within(x, width), cy: within(y, height), r: 5 + width / 80 }));
  }
  return svg;
}

function column(run, index) {
  const number = slider.valueAsNumber, step = run.steps[number - 1];
  const outcome = run.score >= 1 ? "passed" : run.score ? `scored ${Math.round(100 * run.score)}%` : "failed";
  const badge = element("span", `badge ${run.score >= 1 ? "good" : "bad"}`, run.judged ? `${outcome} (judged)` : outcome);
  const title = element("p", "", element("b", "", `Run ${index + 1} `), badge);
  if (index === cited.run && number === cited.step) title.append(" ", element("span", "badge here", "cited"));
  const timeline = element("p", "pips", ...run.steps.map((each, at) => {
    const kind = each.scene?.signals.length ? "flagged" : "";
    const pip = element("button", `${kind} ${at + 1 === number ? "now" : ""}`, at + 1);
    pip.tabIndex = -1;
    pip.onclick = () => { show(at + 1); slider.focus(); };
    return pip;
  }));
  const made = element("div", `run shot ${step ? "" : "ended"}`, title);
  made.append(screen((step ?? run.steps.at(-1))?.scene, !step), timeline);
  if (step) made.append(element("p", "words", step.words), element("code", "", step.action));
  if (step?.scene) {
    const signals = step.scene.signals.map((name) => element("span", "badge bad", name.replaceAll("_", " ")));
    made.append(element("p", "note", step.scene.effect, ...signals));
  }
  if (run.diverges_at === number) made.append(element("p", "bad", "Here it parts from a better run."));
  if (number >= run.steps.length) {
    made.append(element("p", "note", run.ending, run.steps.length ? ` after step ${run.steps.length}.` : "."));
  }
  return made;
}

function show(number) {
  slider.value = number;
  byId("position").textContent = `Step ${slider.value} of ${slider.max}`;
  byId("runs").replaceChildren(...task.runs.map(column));
}

function follow() {
  const place = location.hash.match(/^#runs-(\d+)-(\d+)-(\d+)$/);
  if (place) {
    tasks ??= JSON.parse(byId("viewer-tasks").textContent);
    frames ??= JSON.parse(byId("viewer-frames").textContent);
  }
  task = place && tasks[place[1] - 1];
  if (!task) {
    viewer.close();
    const target = byId(location.hash.slice(1) || "top");
    if (target?.localName === "details") target.open = true;
    return;
  }
  cited = { run: place[2] - 1, step: Number(place[3]) };
  byId("instruction").textContent = task.instruction ?? "";
  byId("about").textContent = `${task.task}, with ${task.harness}`;
  slider.max = Math.max(1, ...task.runs.map((run) => run.steps.length));
  show(cited.step);
  if (!viewer.open) viewer.showModal();
}

const move = (by) => show(slider.valueAsNumber + by);
byId("back").onclick = () => move(-1);
byId("on").onclick = () => move(1);
slider.oninput = byId("after").onchange = () => move(0);
byId("close").onclick = () => viewer.close();
viewer.onkeydown = (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (by && !event.altKey && !event.metaKey && event.target !== slider) move(by);
};
// So that the same citation can be followed again. No element has this name, so the page stays put.
viewer.onclose = () => {
  if (!viewer.open && location.hash.startsWith("#runs-")) location.replace("#runs");
};
addEventListener("hashchange", follow);
follow();
