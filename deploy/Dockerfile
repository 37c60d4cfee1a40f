# From the repository's root: docker build --file deploy/Dockerfile --tag YOUR-REGISTRY/nimsync:0.1.0 .

FROM rust:1-trixie AS nimsync
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out

# The versions that the tests use.
FROM golang:1-trixie AS renderers
ENV CGO_ENABLED=0 GOBIN=/out/bin GOFLAGS=-trimpath GOTOOLCHAIN=auto
RUN go install sigs.k8s.io/kustomize/kustomize/v5@v5.8.1 \
 && go install helm.sh/helm/v4/cmd/helm@v4.2.0 \
 && go install github.com/getsops/sops/v3/cmd/sops@v3.13.1

FROM debian:trixie-slim
# kustomize fetches remote bases with git and ssh, and tini reaps what a renderer leaves behind.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 65532 --create-home nimsync
COPY --from=renderers /out/bin/ /usr/local/bin/
COPY --from=nimsync /out/bin/nimsync /usr/local/bin/
USER 65532
ENTRYPOINT ["tini", "--", "nimsync"]
