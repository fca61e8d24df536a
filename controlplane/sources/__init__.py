"""From a repository to objects: fetching and rendering, with no database."""
