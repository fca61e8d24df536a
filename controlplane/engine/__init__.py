"""The engine: claims work, runs passes, and watches clusters. It knows no particular kind."""
