name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  bundle:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest systems on offer, as what is compiled there runs on newer ones.
          - os: ubuntu-22.04
          - os: ubuntu-22.04-arm
          - os: macos-15-intel
          - os: macos-14
          - os: windows-2022
          - os: windows-11-arm
            cmake_args: -T ClangCL # llama.cpp refuses Microsoft's compiler on ARM
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
        if: runner.os != 'Windows'
      - run: python -m pip install hatchling
      - run: python scripts/bundle.py
        env:
          CMAKE_ARGS: ${{ matrix.cmake_args }}
      - run: python scripts/wheels.py
        if: matrix.os == 'ubuntu-22.04'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: dist/

  publish:
    if: github.ref_type == 'tag'
    needs: bundle
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
