"use strict";

const DRAFT_AFTER_MS = 400;
const DRAFTS = "controlplane-draft-";
const form = document.getElementById("editor");
const draftKey = DRAFTS + form.dataset.draftKey;
const editors = new Map();
// A page that answers a form holds typing that is not saved.
let isDirty = "answered" in form.dataset;
let sending = null;
let timer = 0;
let asked = 0;

const cookie = (name) => document.cookie.split("; ").find((pair) => pair.startsWith(`${name}=`))?.split("=")[1];

function markLines(area) {
  const faults = [...area.parentElement.querySelectorAll(".cp-errors li")].map((item) => item.textContent);
  // "its line" is an uploaded file's.
  const marks = faults.flatMap((text) => {
    const line = /(?<!its )\bline (\d+)/.exec(text);
    return line ? [{ row: line[1] - 1, column: 0, type: "error", text }] : [];
  });
  editors.get(area)?.session.setAnnotations(marks);
  if (marks.length) editors.get(area)?.gotoLine(marks[0].row + 1, 0, false);
}

for (const area of form.querySelectorAll("textarea[data-editor]")) {
  const holder = document.createElement("div");
  area.after(holder);
  area.hidden = true;
  const editor = ace.edit(holder, {
    value: area.value,
    useWorker: false,
    mode: "ace/mode/yaml",
    tabSize: 2,
    minLines: 10,
    maxLines: area.rows,
    fontSize: 13,
    showPrintMargin: false,
    showFoldWidgets: false,
    // Enter starts editing and Escape ends it, so that Tab can leave the editor.
    enableKeyboardAccessibility: true,
    textInputAriaLabel: area.labels[0].textContent,
  });
  const hint = { className: "cp-quiet", textContent: "By keyboard: Enter starts editing, and Escape lets Tab move on." };
  holder.after(Object.assign(document.createElement("p"), hint));
  editor.on("change", noteTyping);
  editors.set(area, editor);
  markLines(area);
}

function noteTyping() {
  isDirty = true;
  clearTimeout(timer);
  timer = setTimeout(() => keepDraft("draft"), DRAFT_AFTER_MS);
}

function interrupt(reason) {
  const notice = document.getElementById("interruption");
  notice.hidden = !reason;
  for (const part of notice.children) part.hidden = part.dataset.reason !== reason;
}

// The server encrypts the draft, so the browser stores no secret in the clear. Null if the server would not take the form.
async function keepDraft(purpose) {
  clearTimeout(timer);
  for (const [area, editor] of editors) area.value = editor.getValue();
  // Signing in again, in another tab, brings a new token.
  form.elements.csrfmiddlewaretoken.value = cookie("controlplane_csrf") ?? form.elements.csrfmiddlewaretoken.value;
  const body = new FormData(form);
  body.delete("upload");
  body.set("keep", purpose);
  const number = ++asked;
  const response = await fetch(location.href, { method: "POST", body, redirect: "manual" }).catch(() => null);
  if (!response?.ok) {
    interrupt(response?.type === "opaqueredirect" ? "signed-out" : response?.status === 413 ? "too-large" : "refused");
    return null;
  }
  const answer = await response.json();
  try {
    const draft = { id: form.elements.draft.value, time: Date.now(), text: answer.draft };
    if (isDirty && number === asked) localStorage.setItem(draftKey, JSON.stringify(draft));
    interrupt("");
  } catch {
    interrupt("no-room");
  }
  return answer;
}

function showFaults(faults) {
  for (const [name, texts] of Object.entries(faults)) {
    const input = form.elements[name];
    const list = Object.assign(document.createElement("ul"), { className: "cp-errors", id: `${input.id}_error` });
    list.append(...texts.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
    input.parentElement.querySelector(".cp-errors")?.remove();
    input.parentElement.classList.add("cp-invalid");
    input.before(list);
    input.closest("details")?.setAttribute("open", "");
    input.setAttribute("aria-describedby", list.id);
    markLines(input);
    (editors.get(input) ?? input).focus();
    list.scrollIntoView({ block: "center" });
  }
  interrupt("unreadable");
}

// The page is left only once the server is known to take the form, since what it refuses would be lost.
form.addEventListener("submit", async (event) => {
  if (sending === "now") return;
  if (event.submitter?.name === "restore") {
    sending = "sent";
    return;
  }
  event.preventDefault();
  if (sending === "checking") return;
  sending = "checking";
  form.ariaBusy = "true";
  const answer = await keepDraft(form.elements.upload?.files.length ? "draft" : "check");
  if (answer && !Object.keys(answer.faults).length) {
    sending = "now";
    form.requestSubmit(event.submitter);
    sending = "sent";
    return;
  }
  sending = form.ariaBusy = null;
  if (answer) showFaults(answer.faults);
});

form.addEventListener("input", noteTyping);
form.querySelector(".cp-tabs [aria-current]").type = "button";
addEventListener("pageshow", () => (sending = form.ariaBusy = null));
addEventListener("beforeunload", (event) => {
  if (isDirty && sending !== "now" && sending !== "sent") event.preventDefault();
});

function offerDraft() {
  for (const key of Object.keys(localStorage).filter((one) => one.startsWith(DRAFTS))) {
    const { id, time } = JSON.parse(localStorage.getItem(key));
    if (id === cookie("controlplane_saved") || Date.now() - time > form.dataset.draftMs) localStorage.removeItem(key);
  }
  const draft = JSON.parse(localStorage.getItem(draftKey));
  const offer = document.getElementById("draft-offer");
  if (!draft) return;
  offer.hidden = false;
  offer.querySelector("time").textContent = new Date(draft.time).toLocaleString([], { timeZoneName: "short" });
  offer.querySelector("[name=restore]").value = draft.text;
  offer.querySelector("[type=button]").addEventListener("click", () => {
    localStorage.removeItem(draftKey);
    offer.hidden = true;
  });
}

if (isDirty) {
  // Back and reload then ask for the page, which offers the draft, and do not send the form again.
  history.replaceState(null, "", location.href);
  keepDraft("draft");
} else {
  offerDraft();
}
