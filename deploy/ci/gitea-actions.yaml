# Copy to .gitea/workflows/nimsync.yaml (or .forgejo/workflows). Set the variable NIMSYNC_IMAGE to your build of
# deploy/Dockerfile, and the secret NIMSYNC_TOKEN to a token with write:repository, write:issue and read:user.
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
          NIMSYNC_GIT_TOKEN: ${{ secrets.NIMSYNC_TOKEN }}
          NIMSYNC_FORGE_TOKEN: ${{ secrets.NIMSYNC_TOKEN }}
        run: >-
          nimsync review "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git" --ref "$GITHUB_REF" --post
          --path clusters/prod --path clusters/staging
          > /dev/null
