# Builds a binary for each platform and packs them all into one npm tarball, which becomes an
# artifact of the run. Publishing it is a separate, manual step.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  binary:
    strategy:
      fail-fast: false
      matrix:
        # `platform` is Node's name, which is where the extension looks. The Linux binaries are
        # static, so they run whatever C library a distribution has.
        include:
          - { platform: linux-x64, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin }
          - { platform: darwin-x64, runner: macos-15, target: x86_64-apple-darwin }
          - { platform: win32-x64, runner: ubuntu-24.04, target: x86_64-pc-windows-gnu, suffix: .exe }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - if: endsWith(matrix.target, 'musl')
        run: |
          sudo apt-get update && sudo apt-get install -y musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
        env:
          TARGET: ${{ matrix.target }}
      - if: endsWith(matrix.target, 'windows-gnu')
        run: sudo apt-get update && sudo apt-get install -y gcc-mingw-w64-x86-64-win32
      - run: rustup toolchain install 1.95.0 --profile minimal --target ${{ matrix.target }}
      - run: cargo +1.95.0 build --release --locked --target ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: target/${{ matrix.target }}/release/pi-subagent-host${{ matrix.suffix }}
          if-no-files-found: error

  tarball:
    needs: binary
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          path: binaries
      - run: node scripts/pack.mjs --binaries binaries --out dist
      - name: Check that the tarball installs and runs
        run: npm install --global ./dist/*.tgz && pi-subagent-host --version
      - uses: actions/upload-artifact@v4
        with:
          name: tarball
          path: dist/*.tgz
          if-no-files-found: error
