# Two images: `garage`, and `clfarm` for the workers, the scheduler and the server.
ARG BASE=debian:12.12-slim

FROM debian:12.12-slim AS empty
RUN mkdir /empty

# Garage's own image runs as root and has no shell. A new volume takes its owner from the image.
FROM dxflrs/garage:v2.2.0 AS garage
COPY --from=empty --chown=10001:10001 /empty /var/lib/garage
COPY --chown=10001:10001 deploy/garage.toml /etc/garage.toml
USER 10001:10001

FROM ${BASE} AS clfarm
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates git python3-venv tzdata \
    && rm -rf /var/lib/apt/lists/*
COPY . /opt/clfarm
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir /opt/clfarm \
    && chmod -R a+rX /opt/clfarm \
    && useradd --uid 10001 --user-group --create-home clfarm

# Packages that hold a driver, or the name of a driver library that the container is lent.
ARG DRIVER_PACKAGES=""
ARG DRIVER_LIBRARY=""
RUN if [ -n "$DRIVER_PACKAGES" ]; then \
        apt-get update \
        && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
            $DRIVER_PACKAGES \
        && rm -rf /var/lib/apt/lists/*; \
    fi \
    && if [ -n "$DRIVER_LIBRARY" ]; then \
        mkdir -p /etc/OpenCL/vendors && echo "$DRIVER_LIBRARY" > /etc/OpenCL/vendors/lent.icd; \
    fi

ENV PATH=/opt/venv/bin:$PATH
USER 10001:10001
WORKDIR /home/clfarm
CMD ["clfarm", "worker"]
