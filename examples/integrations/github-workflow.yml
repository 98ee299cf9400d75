# For .github/workflows/: does the open tasks of a repo on a hub, and leaves their reviews to people.
name: zz
on:
  schedule:
    - cron: "0 3 * * *"
  workflow_dispatch:
permissions: {}
jobs:
  work:
    runs-on: self-hosted # with zz on its PATH
    timeout-minutes: 120
    steps:
      - run: zz work you@example.com/shop --until-idle --scope contributor --provider anthropic
        env:
          ZZ_API_BASE: https://hub.example.com
          ZZ_ID: ${{ secrets.ZZ_ID }} # from `zz agent create`
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
