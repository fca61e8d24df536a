"""Installs programs from conda-forge, for `controlplane up` and for tests."""
