FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/controlplane \
 && /opt/controlplane/bin/pip install --no-cache-dir -c /source/constraints.txt "/source[oidc]"
ARG CONTROLPLANE_CONDA_CHANNEL
RUN /opt/controlplane/bin/python -m controlplane.conda.download /opt/programs \
    "kubernetes-helm 4.*" "kustomize 5.*" "go-sops >=3.10,<4"

FROM python:3.11-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/programs /opt/programs
COPY --from=build /opt/controlplane /opt/controlplane
RUN useradd --uid 10001 --create-home controlplane \
 && install --directory --owner=10001 --mode=700 /var/cache/controlplane
ENV PATH=/opt/controlplane/bin:$PATH:/opt/programs/bin PYTHONUNBUFFERED=1 CONTROLPLANE_LOG_FORMAT=json \
    CONTROLPLANE_CACHE_DIR=/var/cache/controlplane
USER 10001
EXPOSE 8000
CMD ["controlplane", "web", "--bind=0.0.0.0:8000"]
