name: release
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  binary:
    strategy:
      matrix:
        include:
          # The oldest runners, so that the binaries need no recent glibc.
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable && cargo +stable build --release --locked
      - name: Check that the tag is the version
        run: test "$(target/release/nimsync --version)" = "nimsync ${GITHUB_REF_NAME#v}"
      - run: tar -czf "nimsync-$GITHUB_REF_NAME-$PLATFORM.tar.gz" LICENSE docs/installing.md -C target/release nimsync
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.platform }}
          path: nimsync-*.tar.gz

  publish:
    needs: [test, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Publish the image
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker build --file deploy/Dockerfile --tag "$image" .
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker push "$image"
      - uses: actions/download-artifact@v5
        with:
          pattern: binary-*
          merge-multiple: true
      - name: Publish the binaries
        run: |
          sha256sum nimsync-*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md nimsync-*.tar.gz SHA256SUMS
