# Save as .github/workflows/kernels.yml, beside a clfarm.toml at the repository's root.
#
# With the secrets below, builds run on your farm, which the runner must be able to reach.
# Without them, as for a pull request from a fork, the runner starts a local farm with a CPU driver.
name: kernels

on:
  pull_request:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  # Edit this: the URL of a wheel, or of clfarm's repository at a tag. It is written here because
  # a pull request from a fork gets neither secrets nor the repository's variables.
  CLFARM_PACKAGE: git+https://example.org/clfarm.git@v0.1.0
  CLFARM_REDIS_URL: ${{ secrets.CLFARM_REDIS_URL }}
  CLFARM_S3_URL: ${{ secrets.CLFARM_S3_URL }}
  AWS_ENDPOINT_URL: ${{ secrets.AWS_ENDPOINT_URL }}
  AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
  AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}

jobs:
  pull-request:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          path: head
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$CLFARM_PACKAGE"
      - name: Build both sides, and fail on what this pull request made worse
        run: |
          # Status 1 only says that some build failed, which is for the comparison to judge.
          clfarm submit base/clfarm.toml --json > base.json || [ $? -eq 1 ]
          clfarm submit head/clfarm.toml --json > head.json || [ $? -eq 1 ]
          clfarm compare "$(jq -r .submission base.json)" "$(jq -r .submission head.json)" \
            --html report.html --junit report.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: kernel-report
          path: report.*

  # The history lives on the farm, so this job needs the secrets, and a schedule made once:
  #   clfarm nightly add kernels --git URL --at 02:00
  # A farm with a scheduler has built the night by itself: use `clfarm report` for `nightly run`.
  night:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$CLFARM_PACKAGE"
      - name: Rebuild on every device, and compare with the last night
        run: |
          clfarm nightly run kernels \
            --html report.html --junit report.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: kernel-report
          path: report.*
