# From the top of a checkout:
#
#   docker build -f deploy/Dockerfile -t braid .
#
# This file has not been run.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH
ARG VERSION COMMIT
# "off" builds in a fraction of the time, and the binary takes a little more CPU.
ARG PGO=cmd/braid/cpu.pgo
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -pgo="$PGO" \
      -ldflags "-s -w -X main.version=$VERSION -X main.commit=$COMMIT" -o /out/braid ./cmd/braid \
 && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/braid /usr/local/bin/braid
# The state goes in the first, and queries keep their scratch space in the second.
COPY --from=build --chown=65532:65532 /out/empty /var/lib/braid
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
WORKDIR /var/lib/braid
VOLUME /var/lib/braid
EXPOSE 8642
ENTRYPOINT ["/usr/local/bin/braid"]
# On this address, the server starts only with a token in BRAID_TOKEN.
CMD ["serve", "--listen", "0.0.0.0:8642", "--state", "/var/lib/braid/state"]
