# The exporter and the railscope command, for the manifests beside this file. From the top of the source tree:
#
#   docker build --file docs/examples/Dockerfile --tag railscope .
FROM debian:12-slim AS build
COPY . /src
WORKDIR /src
RUN tools/packages.sh install deb && make -j"$(nproc)" deb BUILD=/build

FROM debian:12-slim
COPY --from=build /build/railscope_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/railscope_*.deb && \
    rm -rf /tmp/railscope_*.deb /var/lib/apt/lists/*
USER 10168:10168
EXPOSE 10168
ENTRYPOINT ["railscope-exporter"]
