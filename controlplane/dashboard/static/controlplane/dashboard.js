"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 20000;
// A page that is slow to make is asked for less often.
const IDLE_PER_BUSY = 20;

const keyOf = (node) => node.id || `${node.nodeName} ${node.getAttribute?.("href") ?? ""}`;

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

// Changes the page in place, so that focus, scrolling, ticks and open details stay. Selected text waits.
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element)) {
    if (!isSelected(shown)) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.matches("[data-loaded]")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  updateChildren(shown, fresh);
}

function updateChildren(shown, fresh) {
  const unused = Map.groupBy(shown.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((node) => [unused.get(keyOf(node))?.shift(), node]);
  const gone = [...unused.values()].flat();
  const isRearranged = gone.length || pairs.some(([twin], index) => !twin || twin !== shown.childNodes[index]);
  if (!(isRearranged && isSelected(shown))) {
    gone.forEach((node) => node.remove());
    // What holds the focus would lose it by moving, so the rest moves around it.
    const nodes = pairs.map(([twin, node]) => twin ?? node);
    const anchor = nodes.findIndex((node) => node.contains(document.activeElement));
    if (isRearranged && anchor < 0) shown.replaceChildren(...nodes);
    else if (isRearranged) {
      nodes[anchor].before(...nodes.slice(0, anchor));
      nodes[anchor].after(...nodes.slice(anchor + 1));
    }
  }
  for (const [twin, node] of pairs) if (twin) update(twin, node);
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [shown, fresh] = [document, page].map((root) => root.querySelector("[data-live]"));
  if (!fresh) throw new Error("signed out, or the server is in trouble");
  // A resource that was restored has a new address.
  if (response.redirected) history.replaceState(null, "", response.url);
  const scrolled = [...shown.querySelectorAll(".cp-scroll, pre")].map((box) => [box, box.scrollLeft, box.scrollTop]);
  update(shown, fresh);
  for (const [box, left, top] of scrolled) box.scrollTo(left, top);
}

async function keepFresh() {
  const notice = Object.assign(document.createElement("p"), {
    className: "cp-alert",
    role: "alert",
    textContent: "This page has stopped updating: the server does not answer, or you are signed out.",
  });
  for (let busy = 0; ; ) {
    await new Promise((resolve) => setTimeout(resolve, Math.min(Math.max(REFRESH_MS, busy * IDLE_PER_BUSY), 3 * REFRESH_MS)));
    if (document.hidden) continue;
    const started = performance.now();
    await refresh().then(
      () => notice.remove(),
      () => notice.isConnected || document.querySelector("[data-live]").before(notice),
    );
    busy = performance.now() - started;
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

document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-selects-all]")) return;
  for (const box of target.form.querySelectorAll("input[name=uid]")) box.checked = target.checked;
});

const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

// To the matrix's next link in that direction, past empty cells.
document.addEventListener("keydown", (event) => {
  const cell = event.target.closest(".cp-matrix :is(td, th)");
  if (!cell || !ARROWS[event.key] || event.altKey || event.metaKey) return;
  const [down, right] = ARROWS[event.key];
  const { rows } = cell.closest("table");
  for (let step = 1, next; (next = rows[cell.parentElement.rowIndex + step * down]?.cells[cell.cellIndex + step * right]); step++) {
    if (!next.querySelector("a")) continue;
    event.preventDefault();
    return next.querySelector("a").focus();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, textarea, select, .ace_editor")) {
    event.preventDefault();
    document.getElementById("cp-search")?.focus();
  }
});

document.querySelector(".cp-invalid")?.scrollIntoView({ block: "center" });
