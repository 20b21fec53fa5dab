// A served page follows its campaign, and sends its forms, without losing the reader's place.
const POLL_MILLISECONDS = 2000, NOTICE_MILLISECONDS = 8000;
let version = viewer.dataset.version, pageDrawn = served && main.innerHTML, noticeTimer, updating = Promise.resolve();

function notify(text, bad = false) {
  const notice = byId("notice");
  notice.togglePopover(false);  // shown anew, it lies above the viewer
  Object.assign(notice, { textContent: text, className: bad ? "bad" : "" }).togglePopover(true);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.togglePopover(false), NOTICE_MILLISECONDS);
}

const askVersion = async () => (await request("version")).json();
const update = () => (updating = updating.catch(() => {}).then(fetchPage));
const isBusy = () => main.contains(document.activeElement) && document.activeElement.matches("textarea, select, input") || !getSelection().isCollapsed;

async function fetchPage() {
  const page = new DOMParser().parseFromString(await (await request("./")).text(), "text/html");
  if (!page.getElementById("viewer")) throw new Error(page.getElementById("unread").textContent);
  version = page.getElementById("viewer").dataset.version;
  pageTitle = page.title;
  const fresh = page.querySelector("main"), html = fresh.innerHTML;
  if (html !== pageDrawn) replacePage(fresh);
  pageDrawn = html;
  fetched.clear();
  indexing = null;
  if (place) await show();
}

function replacePage(fresh) {
  const before = landmarks(main), after = landmarks(fresh), focused = keyOf(document.activeElement, main);
  // What stays in place is the focus, if it is in sight, or else whatever is nearest the top. The menu may never move.
  const tops = [...before].filter(([key, each]) => after.has(key) && !each.closest("nav") && each.checkVisibility())
    .map(([key, each]) => [key, each.getBoundingClientRect().top]).sort((a, b) => Math.abs(a[1]) - Math.abs(b[1]));
  const anchor = scrollY > 0 && (tops.find(([key, top]) => key === focused && top > 0 && top < innerHeight) ?? tops[0]);
  for (const [key, old] of before) {
    const now = after.get(key);
    if (now && old.localName === "details") now.open = old.open;
    if (now && "edited" in old.dataset) Object.assign(now, { value: old.value, checked: old.checked }).dataset.edited = "";
  }
  main.replaceChildren(...fresh.childNodes);
  if (anchor) scrollBy({ top: after.get(anchor[0]).getBoundingClientRect().top - anchor[1], behavior: "instant" });
  after.get(focused)?.focus({ preventScroll: true });
}

async function poll(failedBefore) {
  const started = performance.now();
  let failed = false;
  try {
    if (!document.hidden && (await askVersion()).version !== version && !isBusy()) await update();
  } catch (error) {
    if (!failedBefore) notify(error.message, true);
    failed = true;
  }
  // However large the campaign, updates take a small share of its machine.
  setTimeout(poll, Math.max(POLL_MILLISECONDS, 5 * (performance.now() - started)), failed);
}

async function sendForm(event) {
  const form = event.target, action = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    const body = new URLSearchParams(new FormData(form, event.submitter));
    const headers = { "x-harvest-token": (await askVersion()).token };
    const { message } = await (await request(action, { method: "POST", body, headers })).json();
    form.reset();
    for (const field of form.elements) delete field.dataset.edited;
    notify(message);
    await update();
  } catch (error) {
    notify(error.message, true);
  }
  form.ariaBusy = null;
}

if (served) {
  addEventListener("submit", sendForm);
  main.addEventListener("input", ({ target }) => (target.dataset.edited = ""));
  // The server links to a picture without knowing whether its frame still exists.
  main.addEventListener("error", ({ target }) => target.localName === "img" && target.replaceWith(make("div", "absent", "No picture")), true);
  setTimeout(poll, POLL_MILLISECONDS);
  loadIndex().catch(() => {});
}
