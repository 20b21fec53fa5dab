# Copy to .github/workflows/. See docs/pull-requests.md in Harvest for the set-up.
name: Harvest nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
    inputs:
      fresh:
        description: Begin with no cached state (the first night, or after a lost cache)
        type: boolean
        default: false
      drop:
        description: The number of a patch to turn down, from its heading in the pull request
        type: string
      reason:
        description: Why it is dropped
        type: string
      measure:
        description: Score the pull request's branch, as is needed after a drop
        type: boolean
        default: false

permissions: {}

# Two nights at once would each save a state that lacks the other's work.
concurrency:
  group: harvest-nightly
  cancel-in-progress: false

jobs:
  search:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # to find the commit that was measured, and the patches already merged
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
          folder: campaign
          extras: browser,local # or web, or desktop: the campaign's environment
          minutes: 300
          fresh: ${{ inputs.fresh || false }}
          drop: ${{ inputs.drop }}
          reason: ${{ inputs.reason }}
          measure: ${{ inputs.measure || false }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
