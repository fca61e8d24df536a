"""A Helm chart to objects, by the real `helm`."""
