FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/controlplane \
 && /opt/controlplane/bin/pip install --no-cache-dir -c /source/constraints.txt "/source[oidc]"

FROM python:3.11-slim
COPY --from=build /opt/controlplane /opt/controlplane
RUN useradd --uid 10001 --create-home controlplane
ENV PATH=/opt/controlplane/bin:$PATH PYTHONUNBUFFERED=1 CONTROLPLANE_LOG_FORMAT=json
USER 10001
EXPOSE 8000
CMD ["controlplane", "web", "--bind=0.0.0.0:8000"]
