"""The kind GitSync: our own documents, kept in step with a folder in Git."""
