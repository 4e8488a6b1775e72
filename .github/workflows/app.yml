name: Desktop app

on:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, python: .venv/bin/python }
          - { os: macos-latest, python: .venv/bin/python }
          - { os: windows-latest, python: .venv/Scripts/python }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: ./.github/actions/qt-libraries
        if: runner.os == 'Linux'
      - run: python packaging/set_up.py --group app --display
      - run: ${{ matrix.python }} packaging/app/build.py
      - run: ${{ matrix.python }} packaging/app/check.py
      - uses: actions/upload-artifact@v4
        with:
          name: runglass-${{ runner.os }}
          path: dist/runglass-*
          if-no-files-found: error
