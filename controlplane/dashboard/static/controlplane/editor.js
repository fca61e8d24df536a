"use strict";

for (const area of document.querySelectorAll("textarea[data-editor]")) {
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
    // Enter starts editing and Escape ends it, so that Tab can leave the editor.
    enableKeyboardAccessibility: true,
    textInputAriaLabel: area.labels[0].textContent,
  });
  area.form.addEventListener("submit", () => {
    area.value = editor.getValue();
  });
  const faults = [...area.parentElement.querySelectorAll(".cp-errors li")].map((item) => item.textContent);
  editor.session.setAnnotations(
    faults.flatMap((text) => {
      const line = /\bline (\d+)/.exec(text);
      return line ? [{ row: line[1] - 1, column: 0, type: "error", text }] : [];
    }),
  );
}
