// One run's column: its screen, a timeline, what the agent said and did at the step, and the run's findings.
const FOLD_CHARS = 420, FOLD_LINES = 8;

// Long text is folded to a few lines, with a button for the rest.
function foldable(text, className) {
  const block = make("div", className, text);
  if (text.length <= FOLD_CHARS && text.split("\n").length <= FOLD_LINES) return block;
  const button = make("button", "more");
  button.dataset.key = className;
  button.onclick = () => {
    const folded = block.classList.toggle("folded");
    Object.assign(button, { ariaExpanded: !folded, textContent: folded ? `Show all ${counted(text.length, "character")}` : "Show less" });
  };
  button.onclick();
  return make("div", "", block, button);
}

function labelled(pairs) {
  const rows = pairs.filter(([, text]) => text).flatMap(([name, text]) => [make("dt", "", name), make("dd", "", foldable(text, "prose"))]);
  return rows.length ? make("dl", "", ...rows) : null;
}

class Column {
  screen = new Screen();
  title = make("div", "run-title");
  timeline = make("div", "pips");
  tally = make("p", "tally");
  account = make("div", "step-account");
  effect = make("div", "effect");
  calls = make("details", "calls", make("summary", ""), make("div", ""));
  findings = make("div", "");

  constructor(run) {
    this.run = run;
    const text = make("div", "run-text", this.timeline, this.tally, this.account, this.effect, this.calls, this.findings);
    this.node = make("section", "run", this.title, this.screen.node, text);
    this.calls.firstChild.onclick = (event) => {
      event.preventDefault();
      toggleCalls();
    };
  }

  get steps() { return this.data?.steps ?? []; }
  signalsAt(number) { return (this.facts?.signals ?? []).filter(([, step]) => Math.max(step, 1) === number); }

  update(run, data, parting, index) {
    const changed = JSON.stringify(data?.findings) !== JSON.stringify(this.data?.findings);
    // What is unchanged is left alone, so that a live update folds nothing that the reader has opened.
    if (parting !== this.parting || !data !== !this.data) this.drawn = null;
    Object.assign(this, { run, data, parting });
    const others = columns.filter((column) => column !== this).map((column) => column.run.id);
    const alone = make("button", { onclick: () => arrange([run.id]), title: "Show this run alone" }, "Alone");
    const remove = make("button", { onclick: () => arrange(others), ariaLabel: `Hide ${runName(run)}` }, "×");
    this.node.ariaLabel = runName(run);
    redraw(this.title, make("h3", "", index.named && `${run.harness.name} · `, runName(run)), outcomeBadge(run),
      others.length && make("span", "run-buttons", alone, remove));
    if (changed) redraw(this.findings, ...(data?.findings ?? []).map((finding) => this.findingCard(finding)));
  }

  findingCard(finding) {
    const jump = finding.step && make("button", { className: "more", onclick: () => goToStep(finding.step) }, `at step ${finding.step}`);
    const forms = byId("finding-forms")?.content.cloneNode(true);
    for (const field of forms?.querySelectorAll("[name=finding]") ?? []) field.value = finding.id;
    const account = labelled([["Agent did", finding.did], ["Machine did", finding.machine], ["Instead", finding.instead]]);
    return make("div", "run-finding", make("p", "", make("b", "", `Finding: ${finding.status} `), jump),
      foldable(finding.mechanism, "prose"), make("details", "", make("summary", "", "Its account"), account), forms);
  }

  draw(number) {
    const step = this.steps[number - 1], last = this.steps.at(-1);
    this.node.classList.toggle("ended", !step);
    this.drawTimeline(number);
    if (this.drawn !== number) this.drawAccount(step, number);
    this.drawn = number;
    this.drawEffect(step, number);
    this.drawCalls(step, number).catch((error) => this.calls.lastChild.replaceChildren(error.message));
    const side = place.side === "after" ? "after" : "before", marked = step && place.marks !== "off";
    const other = side === "after" ? "before" : "after";
    const absence = !this.data ? "Its files have been moved, changed or removed." : !step ? this.data.ending
      : `No screen was kept from ${side} this step.${step[other] ? ` There is one from ${other} it.` : ""}`;
    return this.screen.show(step ? step[side] : last?.after ?? last?.before, absence,
      marked ? step.points : [], (marked && this.facts?.effects[number - 1]?.boxes) || []);
  }

  preload(number) {
    const side = place.side === "after" ? "after" : "before";
    const near = [this.steps[number]?.[side], this.steps[number - 2]?.[side]].filter((frame) => frame && served);
    this.preloaded = near.map(({ url }) => make("img", { src: url }));
  }

  drawPips() {
    this.timeline.replaceChildren(...this.steps.map((step, at) => {
      const number = at + 1, signals = this.signalsAt(number);
      const pip = make("button", "pip", String(number), make("span", "", ...signals.map(() => make("i", ""))));
      pip.classList.toggle("still", this.facts?.effects[at]?.changed === false);
      pip.classList.toggle("decisive", this.data.findings.some((finding) => finding.step === number));
      pip.classList.toggle("parting", this.parting === number);
      pip.onpointerdown = (event) => event.preventDefault();  // the keyboard stays where it is
      return Object.assign(pip, {
        tabIndex: -1, onclick: () => goToStep(number),
        title: [step.action.split("\n")[0], ...signals.map(([kind]) => signalName(kind))].join("\n"),
      });
    }));
  }

  drawTimeline(now) {
    const sources = [this.data, this.facts, this.parting];
    if (sources.some((each, at) => each !== this.pipsOf?.[at])) this.drawPips();
    this.pipsOf = sources;
    [...this.timeline.children].forEach((pip, at) => (pip.ariaCurrent = at + 1 === now ? "step" : null));
    const kinds = Map.groupBy(this.facts?.signals ?? [], ([kind]) => kind);
    const counts = [...kinds].map(([kind, all]) => `${signalName(kind)} ×${all.length}`).join(", ");
    const unknown = this.data && !this.facts && (this.facts === null ? "Its signals are left out of this file." : "Comparing its frames…");
    this.tally.textContent = [now < this.steps.length && this.data.ending, unknown || (counts && `Signals: ${counts}.`)].filter(Boolean).join(" ");
  }

  drawAccount(step, number) {
    const ending = this.data && number >= this.steps.length && make("div", "ending", make("b", "", this.data.ending), labelled(this.data.notes));
    const parts = this.parting === number && make("p", "parts", "Here it parts from the first run.");
    if (!step) return redraw(this.account, ending, parts);
    const logged = step.logged && make("details", "", make("summary", "", "The action as it was logged"), make("pre", "", step.logged));
    redraw(this.account, foldable(step.action || "No action", "action"), parts,
      step.targets.length && make("p", "note", `On ${step.targets.join(", then ")}`),
      step.words && foldable(step.words, "words prose"), labelled(step.notes), logged, ending);
  }

  drawEffect(step, number) {
    const summary = step && this.facts?.effects[number - 1]?.summary;
    const signals = this.signalsAt(number).map(([kind, , detail]) => make("p", "signal", make("span", "badge bad", signalName(kind)), " ", detail));
    this.effect.replaceChildren(...(summary ? [make("p", "note", `Effect: ${summary}.`)] : []), ...signals);
  }

  async drawCalls(step, number) {
    const [summary, body] = this.calls.children;
    Object.assign(this.calls, { hidden: !step?.calls, open: Boolean(place.calls) });
    summary.textContent = `The model's request and reply${step?.calls > 1 ? ` (${step.calls} calls)` : ""}`;
    if (!step?.calls || !place.calls || this.callsOf === number) return;
    body.replaceChildren();
    this.callsOf = null;
    const calls = await load("calls", this.run.id, number);
    if (this.drawn !== number) return;
    this.callsOf = number;
    const picture = ([name, url]) => pictureUrl(url) && make("figure", "", make("img", { src: pictureUrl(url), alt: "", loading: "lazy" }), make("figcaption", "", name));
    body.replaceChildren(...(calls?.flatMap((call) => [
      make("h4", "", "Request ", make("code", "", call.route)), make("pre", { tabIndex: 0 }, call.request),
      make("div", "sent", ...call.images.map(picture)), make("h4", "", "Reply"), make("pre", { tabIndex: 0 }, call.reply),
    ]) ?? [LEFT_OUT]));
  }
}
