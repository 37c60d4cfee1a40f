//! The variables that have no flag. Secrets are among them, since any user of a machine can read flags.

pub const HELP: &str = "\
Secrets, each of which has a twin that ends in _FILE and is read for each use:
  NIMSYNC_GIT_TOKEN       The password for Git over HTTPS
  NIMSYNC_FORGE_TOKEN     The token for commit statuses and comments
  NIMSYNC_GITHUB_APP_KEY  A GitHub App's private key, instead of that token
  NIMSYNC_WEBHOOK_SECRET  What the agent's webhooks must be signed with
  NIMSYNC_CHAT_WEBHOOK    The URL to which failures, recoveries, holds and drift are sent

Other variables:
  NIMSYNC_GITHUB_APP_ID   The GitHub App's id
  NIMSYNC_SSH_KEY_FILE    A private key for Git over SSH
  NIMSYNC_GIT_CA_FILE     More authorities to trust, as PEM
  NIMSYNC_GIT_TIMEOUT     How long a Git server may stay silent [default: 30s]
  NIMSYNC_CACHE_DIR       Where repositories are kept [default: nimsync in the user's cache folder]
  NIMSYNC_LOG             warn, info or debug [default: warn; info for the agent]
  SOPS_AGE_KEY_FILE       The age keys that decrypt SOPS files
  KUBECONFIG              As for kubectl";
