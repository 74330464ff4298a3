# From the repository's root:
#   docker build -f infra/Dockerfile -t sotto .                       the command, for the daemon
#   docker build -f infra/Dockerfile -t sotto-ray --target ray .      Ray with the Python package and CUDA's libraries

FROM rust:1.95-bookworm AS source
WORKDIR /src
COPY . .

FROM source AS binary
RUN cargo build --locked --release

FROM source AS wheel
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv \
 && python3 -m venv /venv && /venv/bin/pip wheel --no-deps --wheel-dir /wheels .

FROM python:3.11-slim-bookworm AS ray
COPY --from=wheel /wheels /wheels
# KubeRay's probes use wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -r /var/lib/apt/lists \
 && pip install --no-cache-dir "$(echo /wheels/*.whl)[ray,cuda,delta,iceberg]" "ray[default]==2.61.*" \
 && useradd --create-home --uid 65532 sotto
USER 65532

FROM gcr.io/distroless/cc-debian12:nonroot AS daemon
COPY --from=binary /src/target/release/sotto /usr/local/bin/sotto
ENV SOTTO_LISTEN=0.0.0.0:50051 SOTTO_METRICS=0.0.0.0:9090 SOTTO_LOG_FORMAT=json
EXPOSE 50051 9090
ENTRYPOINT ["sotto"]
CMD ["serve"]
