# The build context is the top of the repository. The last stage is Triplane itself, so that
#   docker build -f deploy/compose/Dockerfile .
# gives an image that is of use without Compose too.

ARG GO_IMAGE=golang:1.26
# BASE_IMAGE needs git, curl, openssl, CA certificates and util-linux.
ARG BASE_IMAGE=buildpack-deps:bookworm-scm
# Jobs see the system folders of EXECUTOR_IMAGE, so it holds their tools. It needs what BASE_IMAGE needs.
ARG EXECUTOR_IMAGE=${BASE_IMAGE}
ARG NATS_IMAGE=nats:2.15.3-alpine
ARG SEAWEEDFS_IMAGE=chrislusf/seaweedfs:4.18
ARG HAPROXY_IMAGE=haproxy:lts-alpine

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY cmd cmd
COPY internal internal
COPY pkg pkg
COPY schemas schemas
COPY services services
ARG RELEASE
RUN CGO_ENABLED=0 go build -ldflags "-s -X main.release=${RELEASE}" -o /out/triplane ./cmd/triplane && mkdir /out/empty
# COPY keeps the checkout's modes, which may be for its owner alone.
COPY deploy/compose/image /out/image
RUN chmod -R u=rwX,go=rX /out

# Each image has a user of its own. They share the group 10001, which may read a container's secrets. A new
# volume takes the owner of the folder that it covers, which is what the empty folders are for.

FROM ${HAPROXY_IMAGE} AS door
COPY --from=build /out/image/haproxy.cfg /etc/haproxy.cfg
USER 10005:10005
ENTRYPOINT ["haproxy", "-W", "-db", "-f", "/etc/haproxy.cfg"]

FROM ${NATS_IMAGE} AS nats
COPY --from=build /out/triplane /usr/local/bin/
COPY --from=build --chown=10003:10001 /out/empty /var/lib/nats
USER 10003:10001
ENTRYPOINT ["nats-server", "--config", "/run/triplane/server.conf"]

FROM ${SEAWEEDFS_IMAGE} AS s3
COPY --from=build /out/triplane /usr/local/bin/
COPY --from=build /out/image/start-s3 /usr/local/bin/
COPY --from=build /out/image/filer.toml /etc/seaweedfs/filer.toml
COPY --from=build --chown=10004:10001 /out/empty /var/lib/s3
USER 10004:10001
ENTRYPOINT ["/usr/local/bin/start-s3"]

FROM ${EXECUTOR_IMAGE} AS executor
COPY --from=build /out/triplane /usr/local/bin/
COPY --from=build /out/image/start-executor /out/image/unprivileged /usr/local/bin/
COPY --from=build --chown=10002:10001 /out/empty /var/lib/triplane
ENV TRIPLANE_DATA_DIR=/var/lib/triplane
# It starts as root, and is the user 10002 before it runs anything but this script.
USER 0:0
ENTRYPOINT ["start-executor", "triplane"]

FROM ${BASE_IMAGE} AS triplane
COPY --from=build /out/triplane /usr/local/bin/
COPY --from=build /out/image/make-keys /out/image/make-buckets /usr/local/bin/
COPY --from=build --chown=10001:10001 /out/empty /var/lib/triplane
USER 0:0
RUN mkdir -p /keys /for && cd /for && \
    mkdir nats-1 nats-2 nats-3 s3 buckets provision intake scheduler executor evidence cleanup cli && \
    chown 10001:10001 /keys * && chmod 750 * && chmod 700 /keys
ENV TRIPLANE_DATA_DIR=/var/lib/triplane
USER 10001:10001
ENTRYPOINT ["triplane"]
