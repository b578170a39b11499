# Targets: operator and sidecar are Weir, and binaries its programs alone; tools and kafka serve the demo;
# python runs an example function; hub runs the tests on kind.
# Each step is a script that also runs without Docker. It builds for amd64 and for arm64:
#
#   docker buildx build --platform linux/amd64,linux/arm64 --target sidecar .

FROM mambaorg/micromamba:2.3.2 AS micromamba
FROM docker:28-cli AS docker

FROM rust:1.95-bookworm AS base
COPY --from=micromamba /bin/micromamba /usr/local/bin/
WORKDIR /src
COPY scripts/lib.sh scripts/install scripts/

FROM base AS toolchain
RUN scripts/install build

FROM toolchain AS build
ARG TARGETARCH
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,id=weir-target-$TARGETARCH,sharing=locked \
    scripts/cargo build --locked -p weir-operator -p weir-sidecar -p kubectl-weir && \
    install -Dt /out/bin target/release/weir-operator target/release/weir-sidecar target/release/kubectl-weir && \
    scripts/rootfs operator /out/operator && \
    scripts/rootfs sidecar /out/sidecar

FROM base AS extras
RUN scripts/install images kafka
COPY scripts/rootfs scripts/
RUN for image in tools kafka streams; do scripts/rootfs $image /out/$image || exit; done

FROM base AS sdk
COPY sdk/python/requirements-dev.txt sdk/python/
RUN scripts/install python
COPY scripts/rootfs scripts/
COPY sdk/python sdk/python
COPY examples/fraud-detection/fraud.py examples/fraud-detection/
RUN scripts/rootfs python /out/python

FROM toolchain AS hub
# The tests in structure/ run it.
RUN rustup component add clippy
ENV WEIR_TOOLS=/usr/local/bin
COPY --from=docker /usr/local/bin/docker /usr/local/bin/
COPY sdk/python/requirements-dev.txt sdk/python/
COPY sdk/proto sdk/proto
COPY examples/java-processor/pom.xml examples/java-processor/
RUN scripts/install kafka killable registry python java kind test

FROM scratch AS binaries
COPY --from=build /out/bin /

# scripts/pack-image gives the launcher's images the same settings.
FROM scratch AS image
ENV PATH=/usr/local/bin:/bin
USER 65532:65532

FROM image AS tools
COPY --from=extras /out/tools /

FROM image AS python
COPY --from=sdk /out/python /

FROM image AS kafka
COPY --from=extras /out/kafka /

FROM image AS streams
COPY --from=extras /out/streams /

FROM image AS operator
COPY --from=build /out/operator /
ENTRYPOINT ["weir-operator"]

FROM image AS sidecar
COPY --from=build /out/sidecar /
ENTRYPOINT ["weir-sidecar"]
