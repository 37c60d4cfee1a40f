# Copy to .gitea/workflows/nimsync.yaml (or .forgejo/workflows). Set the variable NIMSYNC_IMAGE to your build of
# deploy/Dockerfile.
name: nimsync
on: pull_request

jobs:
  review:
    runs-on: ubuntu-latest
    container:
      image: ${{ vars.NIMSYNC_IMAGE }}
      options: --user root
    steps:
      - name: Review
        env:
          # The job's own token, which ends with it. A stored one could be read by whoever can push a branch.
          NIMSYNC_GIT_TOKEN: ${{ github.token }}
          NIMSYNC_FORGE_TOKEN: ${{ github.token }}
          # For a fork, or a push to refs/for/, it may set no status, so that review goes to the log alone.
          POST: ${{ github.event.pull_request.head.repo.id == github.event.repository.id && !startsWith(github.event.pull_request.head.ref, 'refs/') && 'yes' || '' }}
        run: >-
          nimsync review "${GITHUB_SERVER_URL%/}/$GITHUB_REPOSITORY.git" --ref "$GITHUB_REF" ${POST:+--post}
          --untrusted --path clusters/prod --path clusters/staging
