name: Set up
description: Install uaers-bench with CPU builds of torch in .venv, and put it on PATH.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - shell: bash
      run: |
        python -m venv .venv
        .venv/bin/pip install --quiet torch torchvision --index-url https://download.pytorch.org/whl/cpu
        .venv/bin/pip install --quiet --editable .
        echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
