SwaggerUIBundle({
  spec: JSON.parse(document.getElementById("document").textContent),
  dom_id: "#reference",
  docExpansion: "none",
  // Otherwise the page would send the document to an outside validator.
  validatorUrl: null,
});
