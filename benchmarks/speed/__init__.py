"""Our speed beside a plain client's and a kopf operator's. docs/performance.md gives the method."""
