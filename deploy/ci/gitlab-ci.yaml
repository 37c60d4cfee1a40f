# Add to .gitlab-ci.yml. Set the variable NIMSYNC_IMAGE to your build of deploy/Dockerfile.
# The review goes to the job's log, and errors fail the pipeline. A job's own token cannot comment, and a stored one
# could be read by whoever can push a branch, so leave comments to `nimsync agent --review`.
nimsync:
  image:
    name: $NIMSYNC_IMAGE
    entrypoint: [""]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  variables:
    GIT_STRATEGY: none
  script:
    - >-
      nimsync review "$CI_REPOSITORY_URL" --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
      --ref "${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}"
      --untrusted --path clusters/prod --path clusters/staging
