# dist/ holds the wheels of squares and clfarm-runtime.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates pocl-opencl-icd python3-venv \
    && rm -rf /var/lib/apt/lists/*
COPY dist /tmp/dist
RUN python3 -m venv /opt/squares && /opt/squares/bin/pip install --no-cache-dir /tmp/dist/*.whl

# An image is built where there is no GPU, so it takes the binaries of every device.
RUN /opt/squares/bin/squares --install --system --all-devices
CMD ["/opt/squares/bin/squares"]
