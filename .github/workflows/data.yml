# Fills the cache that the checks of pull requests read. No submitted code runs here.
name: data
on:
  schedule:
    - cron: "17 3 * * 1,5" # A cache that is unused for a week is dropped.
  workflow_dispatch:
permissions:
  contents: read
env:
  UAERS_HOME: ~/uaers-store
jobs:
  cache:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/cache@v4
        id: store
        with:
          path: |
            ~/uaers-store
            ~/.cache/huggingface/hub
          key: store-${{ hashFiles('leaderboard/board.toml') }}
      - if: steps.store.outputs.cache-hit != 'true'
        uses: ./.github/actions/setup
      - if: steps.store.outputs.cache-hit != 'true'
        run: uaers-bench evaluate --model resnet18 --set suite
