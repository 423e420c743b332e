name: Long runs

on:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  long:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: fuzzing
            run: scripts/fuzz 600
          - name: fuzzing with the address sanitizer
            run: rustup toolchain install nightly --profile minimal && RUSTUP_TOOLCHAIN=nightly scripts/fuzz 300
          - name: properties
            run: PROPTEST_CASES=20000 cargo test --release --locked --package keelwatch-core properties
          - name: fault schedules
            run: >-
              first=$((GITHUB_RUN_NUMBER * 1000)); KEELWATCH_SEED=$first..$((first + 1000))
              scripts/test --release --test controllers --test kube -- --include-ignored
              through_faults twin every_kind_of_fault aimed_faults rival_replica
          - name: protobuf on other servers
            run: >-
              for release in 1.30 1.31 1.32 1.33; do
              KUBEBUILDER_ASSETS=$(scripts/control-plane "$release") scripts/test --test etcd every_kind:: || exit;
              done
          - name: release
            run: scripts/release-check
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
        with:
          # The release is compared with an earlier commit.
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ strategy.job-index }}
          workspaces: |
            .
            fuzz
      - run: ${{ matrix.run }}
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: findings-${{ strategy.job-index }}
          if-no-files-found: ignore
          path: |
            fuzz/artifacts
            core/**/proptest-regressions
