name: Harvest
description: Search for harness patches and propose them, or gate a pull request's own edit.

inputs:
  command:
    description: "`nightly` searches and opens a pull request. `try` gates the edit in `harness`."
    default: nightly
  folder:
    description: The campaign's folder, which holds harvest.toml and its [budget].
    default: "."
  minutes:
    description: When to interrupt the work. Keep it well under the job's own limit, so that the state is saved.
    default: "300"
  fresh:
    description: "`true` allows a night with no cached state. Without it, a lost cache fails the job."
    default: "false"
  max-looks:
    description: The request asks for fresh tasks once validation has judged more harness versions than this.
    default: "50"
  drop:
    description: The numbers of patches to turn down, such as `2` or `2,5`. The job then does not search.
    default: ""
  reason:
    description: Why they are dropped. The Engineer is shown this.
    default: ""
  measure:
    description: "`true` scores the request's branch if it has no score, as after a drop. The job then does not search."
    default: "false"
  branch:
    description: The request's branch. Give each campaign folder its own.
    default: harvest/patches
  harness:
    description: For `try`, the edited harness's folder.
    default: ""
  against:
    description: For `try`, the harness's folder as it is on the base branch.
    default: ""
  extras:
    description: Harvest's extras to install, such as `browser,local`. `desktop` also installs its applications.
    default: ""
  token:
    description: Pushes the branch and opens the request. Only the steps that do so are given it.
    default: ${{ github.token }}

outputs:
  url:
    description: The pull request, if one was opened or updated.
    value: ${{ steps.propose.outputs.url }}

runs:
  using: composite
  steps:
    - name: Check the event and the inputs
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        MINUTES: ${{ inputs.minutes }}
        DROP: ${{ inputs.drop }}
        REASON: ${{ inputs.reason }}
        HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" check'

    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        update-environment: false

    - name: Install Harvest
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" install'

    # A cache never changes, so each night saves a new one and the next restores the latest.
    - id: restore
      uses: actions/cache/restore@v5
      with:
        path: ${{ inputs.folder }}/state
        key: harvest-1:${{ inputs.folder }}:${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: "harvest-1:${{ inputs.folder }}:"

    # First, so that tonight's search knows of a request that was closed today.
    - name: Read the reviews
      if: inputs.command == 'nightly' && hashFiles(format('{0}/state/ledger.duckdb', inputs.folder)) != ''
      shell: bash
      env:
        FOLDER: ${{ inputs.folder }}
        BRANCH: ${{ inputs.branch }}
        MAX_LOOKS: ${{ inputs.max-looks }}
        GH_TOKEN: ${{ inputs.token }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" review'

    - id: work
      name: Run Harvest
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        FOLDER: ${{ inputs.folder }}
        MINUTES: ${{ inputs.minutes }}
        FRESH: ${{ inputs.fresh }}
        DROP: ${{ inputs.drop }}
        REASON: ${{ inputs.reason }}
        MEASURE: ${{ inputs.measure }}
        BRANCH: ${{ inputs.branch }}
        HARNESS: ${{ inputs.harness }}
        AGAINST: ${{ inputs.against }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" "$COMMAND"'

    - id: propose
      name: Propose the patches
      if: ${{ !cancelled() && steps.work.outputs.ledger == 'true' }}
      shell: bash
      env:
        FOLDER: ${{ inputs.folder }}
        BRANCH: ${{ inputs.branch }}
        MAX_LOOKS: ${{ inputs.max-looks }}
        GH_TOKEN: ${{ inputs.token }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" propose'

    # Last, as proposing records the patches that reviewers turned down.
    - if: always() && inputs.command == 'nightly' && hashFiles(format('{0}/state/ledger.duckdb', inputs.folder)) != ''
      uses: actions/cache/save@v5
      with:
        path: ${{ inputs.folder }}/state
        key: ${{ steps.restore.outputs.cache-primary-key }}

    # A failed save is only a warning, and the next night would go on from an older state.
    - name: Check that the state was saved
      if: ${{ !cancelled() && steps.work.outputs.ledger == 'true' }}
      uses: actions/cache/restore@v5
      with:
        path: ${{ inputs.folder }}/state
        key: ${{ steps.restore.outputs.cache-primary-key }}
        lookup-only: true
        fail-on-cache-miss: true
