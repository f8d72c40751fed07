# Copy to .github/workflows/ in the repository that holds creditsql.toml and the approved model.json.
# The history is stored in the project directory, so this needs a self-hosted runner with a persistent disk.
name: Month-end refresh

on:
  schedule:
    - cron: "0 6 1-7 * *"
  workflow_dispatch:

concurrency: credit-risk-refresh
permissions:
  contents: read

jobs:
  refresh:
    runs-on: self-hosted # with creditsql on its PATH
    env:
      PROJECT: .
    steps:
      - uses: actions/checkout@v4
        with:
          clean: false # the default would delete warehouse.store/, and the history with it
      - name: Refresh
        run: creditsql -C "$PROJECT" refresh --format json > "$PROJECT/refresh.json"
      - name: Report
        run: creditsql -C "$PROJECT" report --no-refits
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: month-end
          path: |
            refresh.json
            target/report.html
