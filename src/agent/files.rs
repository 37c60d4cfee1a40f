//! Watches a local folder, and tells when nobody is in the middle of saving it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::sync::Commit;

const QUIET: Duration = Duration::from_millis(250);
/// A file that is missing or empty for a moment would delete its objects, so a removal waits longer.
const QUIET_BEFORE_REMOVAL: Duration = Duration::from_secs(2);
/// A file that is written all the time, such as a log, must not hold up syncing for ever.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

pub struct Files {
    folder: PathBuf,
    activity: Arc<Mutex<Activity>>,
    trigger: Arc<Notify>,
    watcher: Option<RecommendedWatcher>,
    /// The folder is gone, and no event will tell of its return.
    pub is_missing: bool,
    /// When the folder was last found quiet, and when the wait for that began.
    quiet_at: Instant,
    waiting_since: Option<Instant>,
}

#[derive(Default)]
struct Activity {
    last: Option<Instant>,
    /// Files that were written to and not yet closed, with the time of the first write.
    open: HashMap<PathBuf, Instant>,
    is_root_gone: bool,
}

impl Files {
    pub fn watch(folder: &Path, trigger: Arc<Notify>) -> Self {
        let mut files = Self {
            // Events name absolute paths.
            folder: folder.canonicalize().unwrap_or_else(|_| folder.to_owned()),
            activity: Arc::default(),
            trigger,
            watcher: None,
            is_missing: false,
            quiet_at: Instant::now(),
            waiting_since: None,
        };
        if let Err(error) = files.rewatch() {
            tracing::warn!(%error, "cannot watch the folder; polling it instead");
        }
        files
    }

    fn rewatch(&mut self) -> notify::Result<()> {
        self.watcher = None;
        let (activity, trigger, root) = (self.activity.clone(), self.trigger.clone(), self.folder.clone());
        let on_event = move |event: notify::Result<Event>| {
            if lock(&activity).note(&root, event.unwrap_or_default()) {
                trigger.notify_one();
            }
        };
        // Without the mask, our own reads would count as changes.
        let config = Config::default()
            .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE)
            .with_follow_symlinks(false);
        let mut watcher = RecommendedWatcher::new(on_event, config)?;
        watcher.watch(&self.folder, RecursiveMode::Recursive)?;
        self.watcher = Some(watcher);
        Ok(())
    }

    pub async fn await_quiet(&mut self) {
        let is_lost = std::mem::take(&mut lock(&self.activity).is_root_gone) || self.watcher.is_none();
        self.is_missing = !self.folder.exists();
        if (is_lost || self.is_missing) && self.rewatch().is_ok() {
            // Nobody saw whether it is still being copied.
            lock(&self.activity).last = Some(Instant::now());
        }
        self.waiting_since.get_or_insert_with(Instant::now);
        while !self.is_quiet() && !self.has_waited_enough() {
            sleep(QUIET / 5).await;
        }
        self.quiet_at = Instant::now();
        self.waiting_since = self.waiting_since.filter(|since| since.elapsed() > QUIET / 5);
    }

    /// Whether `commit`, which was read after [`Files::await_quiet`], shows a finished state of the folder.
    pub async fn stayed_quiet(&mut self, earlier: Option<&Commit>, commit: &Commit) -> bool {
        let ids: BTreeSet<_> = commit.rendered.objects.iter().map(|object| &object.id).collect();
        let removes =
            earlier.is_some_and(|earlier| earlier.rendered.objects.iter().any(|old| !ids.contains(&old.id)));
        if removes && commit.time.is_none() {
            sleep(QUIET_BEFORE_REMOVAL).await;
        }
        let is_whole =
            lock(&self.activity).last.is_none_or(|last| last < self.quiet_at) || self.has_waited_enough();
        self.waiting_since = self.waiting_since.or(Some(self.quiet_at)).filter(|_| !is_whole);
        is_whole
    }

    fn is_quiet(&self) -> bool {
        let activity = lock(&self.activity);
        let is_saving = activity.open.values().any(|since| since.elapsed() < LONGEST_WAIT);
        !is_saving
            && activity.last.is_none_or(|last| last.elapsed() >= QUIET)
            && !self.folder.join(".git/index.lock").exists()
    }

    fn has_waited_enough(&self) -> bool {
        self.waiting_since.is_some_and(|since| since.elapsed() > LONGEST_WAIT)
    }
}

impl Activity {
    /// True if the event may change what the folder renders to, or which commit it is.
    fn note(&mut self, root: &Path, event: Event) -> bool {
        let is_gits_own = |path: &PathBuf| {
            path.strip_prefix(root.join(".git"))
                .is_ok_and(|it| !it.starts_with("refs") && !it.ends_with("HEAD"))
        };
        let is_read =
            matches!(event.kind, EventKind::Access(kind) if kind != AccessKind::Close(AccessMode::Write));
        if is_read || !event.paths.is_empty() && event.paths.iter().all(is_gits_own) {
            return false;
        }
        for path in event.paths {
            self.is_root_gone |= path == root
                && matches!(event.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)));
            match event.kind {
                // Only Linux tells when a file is closed.
                EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                    self.open.entry(path).or_insert_with(Instant::now);
                }
                EventKind::Modify(ModifyKind::Metadata(_)) => {}
                _ => drop(self.open.remove(&path)),
            }
        }
        self.last = Some(Instant::now());
        true
    }
}

fn lock(activity: &Mutex<Activity>) -> MutexGuard<'_, Activity> {
    activity.lock().unwrap_or_else(PoisonError::into_inner)
}
