SwaggerUIBundle({
  spec: JSON.parse(document.getElementById("document").textContent),
  dom_id: "#reference",
  docExpansion: "none",
  // Otherwise the page would send the document to an outside validator.
  validatorUrl: null,
});

// Swagger UI gives the menus of parameters no name that a screen reader could say.
new MutationObserver(() => {
  for (const menu of document.querySelectorAll("[data-param-name] select:not([aria-label])")) {
    menu.ariaLabel = menu.closest("[data-param-name]").dataset.paramName;
  }
}).observe(document.getElementById("reference"), { childList: true, subtree: true });
