// The address names what is on screen: #run=ID&step=5&… or #runs&task=…. Opening either adds one entry to the
// history, and all that is done within it rewrites that entry. An entry's state holds its `depth` in the viewer,
// whether the page lies `beneath` the first, and the links that were followed from the page and from the last entry.
const FIELDS = ["run", "step", "beside", "side", "zoom", "at", "marks", "calls", "text", "task", "mode", "signal", "harness", "outcome", "page"];
const main = document.querySelector("main");
let place = null, entry = null, visit = 0, pendingWrite, pageTitle = document.title;

function parsePlace(hash) {
  return /^#(run=|runs(&|$))/.test(hash) ? Object.fromEntries(new URLSearchParams(hash.slice(1))) : null;
}

function formatPlace(fields) {
  const given = FIELDS.filter((name) => fields[name]).map((name) => `${name}=${encodeURIComponent(fields[name]).replaceAll("%2C", ",")}`);
  return `#${("run" in fields ? given : ["runs", ...given]).join("&")}`;
}

function writeAddress() {
  clearTimeout(pendingWrite);
  pendingWrite = null;
  history.replaceState(entry, "", formatPlace(place));
}

// Browsers refuse a flood of addresses, so a drag or a held key writes only when it pauses.
function change(fields, continuous = false) {
  Object.assign(place, fields);
  clearTimeout(pendingWrite);
  if (continuous) pendingWrite = setTimeout(writeAddress, 150);
  else writeAddress();
}

function nextEntry(link) {
  const alike = link && `a[href="${CSS.escape(link.getAttribute("href"))}"]`;  // a large page has thousands of links
  if (!place) return { depth: 1, beneath: true, alike, citation: link && keyOf(link, main, alike) };
  return { ...entry, depth: entry.depth + 1, link: link && keyOf(link, viewer) };
}

function follow() {
  clearTimeout(pendingWrite);
  const next = parsePlace(location.hash), left = place && { place, entry };
  // An entry with no state is an address that was typed, over the page or as the first that this tab shows.
  entry = next && (history.state ?? (visit ? nextEntry() : { depth: 1, beneath: false }));
  place = next;
  if (!place) return showPage(left);
  history.replaceState(entry, "");
  byId("viewer-back").hidden = entry.depth === 1;
  show(true).then(() => {
    const followed = left?.entry.depth === entry?.depth + 1 && landmarks(viewer).get(left.entry.link);
    if (followed) followed.focus();
  });
}

async function show(arriving = false) {
  const mine = ++visit, current = () => mine === visit;
  viewer.ariaBusy = "true";
  try {
    const index = await loadIndex();
    if (current()) await ("run" in place ? showRuns : showList)(index, current, arriving);
  } catch (error) {
    if (current()) showMessage("This cannot be shown", error.message);
  }
}

function showPart(id, title, ...about) {
  document.documentElement.classList.add("viewing");
  if (!viewer.open) viewer.showModal();
  for (const part of ["run-view", "list-view", "viewer-message"]) byId(part).hidden = part !== id;
  byId("viewer-title").textContent = title;
  redraw(byId("viewer-about"), ...about);
  document.title = `${title} · ${pageTitle}`;
}

function showMessage(title, text) {
  showPart("viewer-message", title);
  byId("viewer-message").replaceChildren(text, " ", make("a", { href: "#runs" }, "See the list of runs."));
  viewer.ariaBusy = "false";
  viewer.focus();
}

function showPage(left) {
  visit++;
  document.documentElement.classList.remove("viewing");
  viewer.close();
  document.title = pageTitle;
  const cites = (link) => !left.entry.beneath && parsePlace(link.hash)?.run === left.place.run;
  const citation = left && (landmarks(main, left.entry.alike).get(left.entry.citation) ?? [...main.querySelectorAll('a[href^="#run"]')].find(cites));
  if (!citation) return openTarget();
  reveal(citation);
  citation.focus({ preventScroll: true });
  // After the browser has restored its own idea of the place, which is wrong if the page was reloaded.
  setTimeout(() => {
    const { top, bottom } = citation.getBoundingClientRect();
    citation.scrollIntoView({ block: bottom < 0 || top > innerHeight ? "center" : "nearest", inline: "nearest" });
    if (!place) citation.focus({ preventScroll: true });
  });
}

function openTarget() {
  const target = byId(new URLSearchParams(`id=${location.hash.slice(1)}`).get("id"));
  if (!target?.closest("details:not([open])")) return;
  reveal(target);
  target.scrollIntoView();
}

function closeViewer() {
  if (pendingWrite) writeAddress();
  if (entry.beneath) return history.go(-entry.depth);
  history.replaceState(null, "", location.pathname + location.search);
  follow();
}

const goBack = () => (entry.depth > 1 ? history.back() : closeViewer());
byId("viewer-close").onclick = closeViewer;
byId("viewer-back").onclick = goBack;
// Escape is taken as a key, since a browser lets a dialog refuse to close only once in a row.
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || !place) return;
  event.preventDefault();
  if (!event.repeat) goBack();
});
viewer.onclose = () => place && !viewer.open && document.documentElement.matches(".viewing") && closeViewer();  // a phone's own Back
addEventListener("popstate", follow);
addEventListener("click", (event) => {
  const link = event.target.closest("a[href]"), address = link?.getAttribute("href");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (address === location.hash && !place) openTarget();
  if (!parsePlace(address)) return;
  event.preventDefault();
  if (pendingWrite && place) writeAddress();
  history.pushState(nextEntry(link), "", address);
  follow();
});
