//! Where kube reads a kubeconfig's user otherwise than kubectl, or would show a token.

use std::error::Error;

use kube::client::AuthError;
use kube::config::AuthInfo;

/// kube would send a token file's line break along. Files that are rotated have none, and are left to it.
pub fn trim_token_file(user: &mut AuthInfo) {
    let text = user.token_file.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
    if let Some(text) = text.filter(|text| text.trim() != text) {
        (user.token, user.token_file) = (Some(text.trim().into()), None);
    }
}

/// An error's root cause. kube's own words for a failed plugin quote its output, where the token is.
pub fn cause(error: impl Into<anyhow::Error>) -> String {
    let error = error.into();
    let of_plugin = |cause: &(dyn Error + 'static)| match cause.downcast_ref()? {
        AuthError::AuthExecRun { out, .. } => {
            Some(format!("failed ({}): {}", out.status, String::from_utf8_lossy(&out.stderr).trim()))
        }
        AuthError::AuthExecStart(cause) => Some(format!("cannot be started: {cause}")),
        AuthError::AuthExecParse(_) => Some("printed no ExecCredential".into()),
        _ => None,
    };
    match error.chain().find_map(of_plugin) {
        Some(what) => format!("the command under `exec` in the kubeconfig {what}"),
        None => error.root_cause().to_string(),
    }
}
