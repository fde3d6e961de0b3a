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
    # Pinned: the rig needs Dovecot 2.3, and later releases of Ubuntu have 2.4.
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      RIG_CONTAINERS: "0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-go@v6
        with:
          go-version-file: tests/rig/gluon/server/go.mod
          cache-dependency-path: tests/rig/gluon/server/go.sum
      # The rig gets Mailpit through it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  demo:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install ".[demo]"
      - run: mailgw demo

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Start the compose example, and wait for its health check
        env:
          MAIL_PASSWORD_FILE: ${{ runner.temp }}/password
          COMPOSE_FILE: docker/compose.example.yaml
        run: |
          echo unused > "$MAIL_PASSWORD_FILE"
          docker compose run --rm -T mailgw token create ci > /dev/null
          docker compose up --wait
          test "$(docker compose exec -T mailgw id -u)" = 10001
