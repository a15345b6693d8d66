ARG GO_IMAGE=golang:1.26

# Go cross-compiles, so the build runs natively whatever the target platform.
FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY . .
ARG TARGETARCH
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOARCH=$TARGETARCH hack/build.sh programs /out

FROM scratch
LABEL org.opencontainers.image.title=Lifeboat \
      org.opencontainers.image.licenses=Apache-2.0
# For the descheduler's optional Prometheus and tracing endpoints.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /src/LICENSE /
# A number, because the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
CMD ["/lifeboat-descheduler", "--help"]
