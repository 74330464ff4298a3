# A tag such as v0.1.0 builds the binaries, the wheels and the npm package, and attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-22.04, name: linux-x86_64 }
          - { os: ubuntu-22.04-arm, name: linux-aarch64 }
          - { os: macos-14, name: macos-aarch64 }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - name: Binary
        run: |
          rustup update stable
          cargo build --locked --release
          target/release/sotto selftest --device cpu
          mkdir dist
          tar -czf dist/sotto-${{ matrix.name }}.tar.gz -C target/release sotto
      - name: Wheel of the pipeline
        uses: PyO3/maturin-action@v1
        with: { args: --release --strip --out dist --target-dir target/wheels, manylinux: 2_28 }
      - name: Wheel of the client
        uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist --target-dir target/wheels --manifest-path client/python/Cargo.toml
          manylinux: 2_28
      - name: Try the wheels
        run: |
          pip install dist/*.whl
          cd "$RUNNER_TEMP"
          printf 'k,v\na,1\n' > rows.csv
          sotto build rows.csv --key k --to store
          python -c "import sotto_client"
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.name }}", path: dist }

  web:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - run: |
          rustup update stable
          make web
          mkdir dist
          npm pack ./client/web --pack-destination dist
      - uses: actions/upload-artifact@v4
        with: { name: web, path: dist }

  publish:
    if: github.ref_type == 'tag'
    needs: [native, web]
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: { path: dist, merge-multiple: true }
      - run: |
          (cd dist && sha256sum -- * > ../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft dist/* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
