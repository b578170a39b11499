name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  WEIR_DRIVER: kind
  WEIR_CLUSTER: ci

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Install Rust
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
          rustup default "$version"
      - run: make lint

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Make room for four kind nodes and two builds
        run: |
          sudo rm -rf /usr/local/lib/android /usr/share/dotnet
          sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288
      - run: make test
      - name: Fetch the tests' logs from the hub's volume
        if: failure()
        run: |
          mkdir -p out
          docker run --rm --volume weir-target:/target localhost/weir/hub:dev tar -C /target -cz e2e-logs >out/e2e-logs.tgz
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: e2e-logs
          path: out/e2e-logs.tgz
