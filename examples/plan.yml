# Shows on each pull request what deploying it would do, and fails if there is a reason to stop.
# Copy it to .github/workflows/. It needs no AWS account, if the app's lookups are committed in
# cdk.context.json. In your own app, replace `make setup` with whatever installs it.
name: plan
on:
  pull_request:
    # The label accept-data, accept-callers or accept-quality says that a change is intended.
    types: [opened, synchronize, reopened, labeled, unlabeled]
permissions:
  contents: read
defaults:
  run:
    shell: bash # which fails when any command of a pipeline does
jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the merge, and its first parent, which is the base branch
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Synthesize the base branch, with its own version of the library
        run: |
          git checkout --quiet HEAD^1
          make setup
          npx cdk synth --quiet --output "$RUNNER_TEMP/before"
          git checkout --quiet "$GITHUB_SHA"
      - name: Compare the pull request with it
        env:
          LABELS: ${{ toJSON(github.event.pull_request.labels.*.name) }}
        run: |
          make setup
          flags=(--against "$RUNNER_TEMP/before" --markdown)
          for topic in data callers quality; do
            if [[ $LABELS == *"\"accept-$topic\""* ]]; then flags+=(--accept "$topic"); fi
          done
          .venv/bin/decisions plan "${flags[@]}" | tee -a "$GITHUB_STEP_SUMMARY"
