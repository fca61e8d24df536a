"""From plain files, a kustomization or a chart to objects."""
