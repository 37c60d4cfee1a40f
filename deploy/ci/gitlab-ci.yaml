# Add to .gitlab-ci.yml. Set the variable NIMSYNC_IMAGE to your build of deploy/Dockerfile, and the masked variable
# NIMSYNC_FORGE_TOKEN to a project access token with the scope api and the role Developer.
nimsync:
  image:
    name: $NIMSYNC_IMAGE
    entrypoint: [""]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  variables:
    GIT_STRATEGY: none
    NIMSYNC_GIT_TOKEN: $NIMSYNC_FORGE_TOKEN
  script:
    - >-
      nimsync review "$CI_MERGE_REQUEST_PROJECT_URL.git" --ref "$CI_MERGE_REQUEST_REF_PATH" --post
      --path clusters/prod --path clusters/staging
