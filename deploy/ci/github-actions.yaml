# Copy to .github/workflows/nimsync.yaml. Set the variable NIMSYNC_IMAGE to your build of deploy/Dockerfile.
name: nimsync
on: pull_request

permissions:
  contents: read
  pull-requests: write
  statuses: write

concurrency:
  group: nimsync-${{ github.ref }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest
    container:
      image: ${{ vars.NIMSYNC_IMAGE }}
      options: --user root
    steps:
      - name: Review
        env:
          NIMSYNC_GIT_TOKEN: ${{ github.token }}
          NIMSYNC_FORGE_TOKEN: ${{ github.token }}
          # A fork's token may only read, so its review goes to the job's summary alone.
          POST: ${{ github.event.pull_request.head.repo.id == github.event.repository.id && 'yes' || '' }}
        run: >-
          nimsync review "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git" --ref "$GITHUB_REF" ${POST:+--post}
          --untrusted --path clusters/prod --path clusters/staging
          >> "$GITHUB_STEP_SUMMARY"
