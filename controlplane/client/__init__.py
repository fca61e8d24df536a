"""`controlplane plan` and `controlplane deploy`. They speak REST, and load no Django."""

SUMMARIES = {
    "plan": "Show what a deploy would change. Exits 0 for no change, 2 for changes and 1 for an error.",
    "deploy": "Save resources or manifests in one transaction. Exits 0 once what it saved is Ready, or else 1.",
}
