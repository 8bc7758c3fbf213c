name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    # This image has the C compiler that builds the tests' stand-in driver and faulty file system.
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # Python 3.11 gets PyAV 18, and every later one gets PyAV 19.
        python: ["3.11", "3.12"]
    env:
      # PyPI's torch brings gigabytes of CUDA libraries, which a runner has little room for.
      # Offered the CPU build of the same version, pip prefers it.
      PIP_FIND_LINKS: https://download.pytorch.org/whl/cpu/torch/
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run
