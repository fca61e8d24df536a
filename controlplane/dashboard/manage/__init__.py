"""The pages of clusters, grants, tokens, repositories and notifiers. They write through `administration` alone."""
