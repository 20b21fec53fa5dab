# Copy to .github/workflows/. See docs/pull-requests.md in Harvest for the set-up.
name: Harvest try

# Never pull_request_target, which would give a fork's code your keys.
on:
  pull_request:
    paths:
      - campaign/harness/**

permissions: {}

concurrency:
  group: harvest-try-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  try:
    # Forks get no keys, and Harvest's own patches have passed the gate already.
    if: github.event.pull_request.head.repo.full_name == github.repository && github.head_ref != 'harvest/patches'
    runs-on: ubuntu-24.04
    timeout-minutes: 140
    permissions:
      contents: read
    steps:
      # The settings, budget and tasks are the base's, so an edit cannot choose its own test.
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          path: .edited
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.HARVEST_REPOSITORY }}
          ref: ${{ vars.HARVEST_COMMIT }}
          token: ${{ secrets.HARVEST_READ_TOKEN || github.token }} # needed if that repository is private
          path: .harvest
          persist-credentials: false
      - uses: ./.harvest
        with:
          command: try
          folder: campaign
          harness: .edited/campaign/harness
          against: campaign/harness
          extras: browser,local # or web, or desktop: the campaign's environment
          minutes: 120
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
