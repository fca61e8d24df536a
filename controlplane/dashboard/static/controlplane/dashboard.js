"use strict";

const REFRESH_MS = 2000;
const served = new WeakMap();

const regionsOf = (root) => [...root.querySelectorAll("section[id], div[id], nav[id], ol[id]")];
const idsOf = (root) => regionsOf(root).map((region) => region.id).join();
const remember = (root) => regionsOf(root).forEach((region) => served.set(region, region.outerHTML));

function holdsSelection(region) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(region, true);
}

// Keeps what the reader has done: open and closed sections, and the focus.
function swap(old, fresh) {
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  for (const details of fresh.querySelectorAll("details[id]")) {
    const shown = document.getElementById(details.id);
    // The very element, so that what it has loaded is not asked for again.
    if (shown && "lazy" in details.dataset) details.replaceWith(shown);
    else details.open = shown?.open ?? details.open;
  }
  old.replaceWith(fresh);
  const keyOf = (element) => element.getAttribute("href") ?? element.parentElement.id;
  if (focused) {
    [...fresh.querySelectorAll("a, summary")].find((twin) => keyOf(twin) === keyOf(focused))?.focus({ preventScroll: true });
  }
}

async function refresh() {
  const response = await fetch(location.href);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [old, fresh] = [document, page].map((root) => root.querySelector("[data-live]"));
  if (!fresh) throw new Error("signed out, or the server is in trouble");
  remember(fresh);
  if (idsOf(old) !== idsOf(fresh)) {
    if (!holdsSelection(old)) swap(old, fresh);
    return;
  }
  for (const region of regionsOf(fresh)) {
    const shown = document.getElementById(region.id);
    if (served.get(shown) !== served.get(region) && !holdsSelection(shown)) swap(shown, region);
  }
}

async function keepFresh() {
  const notice = Object.assign(document.createElement("p"), {
    className: "cp-alert",
    role: "alert",
    textContent: "This page has stopped updating: the server does not answer, or you are signed out.",
  });
  remember(document.querySelector("[data-live]"));
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (document.hidden) continue;
    await refresh().then(
      () => notice.remove(),
      () => document.querySelector("[data-live]").before(notice),
    );
  }
}

if (document.querySelector("[data-live]")) keepFresh();

// Each opening reads the cluster anew. The page itself never waits for that.
async function load({ target: details }) {
  if (!details.matches("details[data-lazy][open]")) return;
  const place = details.querySelector("[data-loaded]");
  place.textContent = "Asking the cluster…";
  const text = await fetch(details.querySelector("a").href).then((response) => response.text(), () => "");
  const found = new DOMParser().parseFromString(text, "text/html").querySelector("[data-workload]");
  place.replaceChildren(found ?? "That did not load. Open it as a page to see why.");
}

document.addEventListener("toggle", load, true);

document.querySelector("[data-selects-all]")?.addEventListener("change", ({ target }) => {
  for (const box of target.form.querySelectorAll("input[name=uid]")) box.checked = target.checked;
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, textarea, select, .ace_editor")) {
    event.preventDefault();
    document.getElementById("cp-search").focus();
  }
});

document.querySelector(".cp-invalid")?.scrollIntoView({ block: "center" });
