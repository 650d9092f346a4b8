# From the project's root:
#   docker build -f deploy/Dockerfile --target cpu -t colosight:cpu .
#   docker build -f deploy/Dockerfile --target cuda -t colosight:cuda .

FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN /source/deploy/bundle.sh /bundle && /bundle/install.sh /opt/colosight && rm -r /bundle

FROM python:3.11-slim-bookworm AS base
# Pillow needs FriBiDi to draw names in Arabic, Hebrew and Indic scripts.
RUN apt-get update && apt-get install -y --no-install-recommends libfribidi0 \
    && rm -r /var/lib/apt/lists/*
COPY --from=build /opt/colosight /opt/colosight
RUN useradd --uid 10001 --user-group --home-dir /var/cache/colosight colosight \
    && install -d -o colosight -g colosight -m 700 \
        /var/lib/colosight /var/cache/colosight /var/backups/colosight
ENV PATH=/opt/colosight/bin:$PATH \
    COLOSIGHT_DATA_DIR=/var/lib/colosight \
    COLOSIGHT_CACHE_DIR=/var/cache/colosight \
    COLOSIGHT_LOG_JSON=true
USER 10001:10001
WORKDIR /var/lib/colosight
VOLUME /var/lib/colosight
EXPOSE 11112 8080
ENTRYPOINT ["colosight"]
CMD ["serve"]

# PyTorch's wheels bring CUDA's libraries, and the NVIDIA runtime brings the driver.
FROM base AS cuda
ENV COLOSIGHT_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM base AS cpu
ENV COLOSIGHT_DEVICE=cpu
