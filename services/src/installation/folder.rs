//! The data folder. Only its owner can read what is in it.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use tempfile::NamedTempFile;

use crate::{Error, Result};

const DATABASE: &str = "gatehouse.db";
const MASTER_KEY: &str = "master.key";
const CLI_CREDENTIAL: &str = "cli.key";
const ADDRESS: &str = "address";
const LOCK: &str = "lock";
const MOVED: &str = "moved";
const SCRATCH_PREFIX: &str = "scratch-";

#[derive(Clone, Debug)]
pub struct DataFolder(pub PathBuf);

impl DataFolder {
    /// Where the running server listens.
    pub fn address(&self) -> Option<String> {
        // After a crash the file remains, and whatever has the port now must not be sent the credential.
        let is_running = File::open(self.0.join(LOCK))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)));
        self.read(ADDRESS).filter(|_| is_running)
    }

    pub fn save_address(&self, url: &str) -> Result<()> {
        self.write(ADDRESS, url)
    }

    pub fn cli_credential(&self) -> Option<SecretString> {
        self.read(CLI_CREDENTIAL).map(Into::into)
    }

    pub(super) fn save_cli_credential(&self, credential: &SecretString) -> Result<()> {
        self.write(CLI_CREDENTIAL, credential.expose_secret())
    }

    pub(super) fn master_key(&self) -> Option<SecretString> {
        self.read(MASTER_KEY).map(Into::into)
    }

    pub(super) fn save_master_key(&self, key: &str) -> Result<()> {
        self.write(MASTER_KEY, key)
    }

    pub(super) fn master_key_file(&self) -> PathBuf {
        self.0.join(MASTER_KEY)
    }

    /// Made here, so that it and SQLite's side files get the owner-only mode.
    pub(super) fn database_file(&self) -> Result<PathBuf> {
        if self.read(MOVED).is_some() {
            return Err(Error::Setup(format!(
                "this folder's database has been moved; set DATABASE_URL or --data to the new one. If that was never \
                 served, deleting {} brings this one back",
                self.0.join(MOVED).display()
            )));
        }
        self.open_private(DATABASE).map(|_| self.0.join(DATABASE))
    }

    /// Makes the folder, and holds it for this process until the file is dropped.
    pub(super) fn lock(&self) -> Result<File> {
        self.make()?;
        let lock = self.open_private(LOCK)?;
        // A command that is looking for the server holds the lock for an instant.
        for _ in 0..10 {
            match lock.try_lock() {
                Ok(()) => {
                    self.remove_leftovers();
                    return Ok(lock);
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(std::time::Duration::from_millis(10)),
                Err(TryLockError::Error(cause)) => return Err(cannot_write(&self.0, &cause)),
            }
        }
        Err(Error::Setup(format!(
            "another Gatehouse is running on {}; stop it, or choose another --data",
            self.0.display()
        )))
    }

    fn remove_leftovers(&self) {
        let is_leftover = |name: &str| name == ADDRESS || name.starts_with(SCRATCH_PREFIX);
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        files
            .filter(|file| file.file_name().to_str().is_some_and(is_leftover))
            .for_each(|file| _ = fs::remove_file(file.path()));
    }

    /// Here and not in the system's folder for such files, which may be small or in memory.
    pub(super) fn scratch_file(&self) -> Result<NamedTempFile> {
        NamedTempFile::with_prefix_in(SCRATCH_PREFIX, &self.0).map_err(|cause| cannot_write(&self.0, &cause))
    }

    /// The database or its log, if either is here. A stale log would be replayed into another database.
    pub(super) fn existing_database(&self) -> Option<PathBuf> {
        let files = [DATABASE.into(), format!("{DATABASE}-wal")].map(|name| self.0.join(name));
        files.into_iter().find(|file| file.metadata().is_ok_and(|file| file.len() > 0))
    }

    pub(super) fn adopt_database(&self, file: NamedTempFile) -> Result<()> {
        _ = fs::remove_file(self.0.join(MOVED));
        self.keep(file, DATABASE).map_err(|cause| cannot_write(&self.0.join(DATABASE), &cause))
    }

    pub(super) fn whose_database_is(file: &Path) -> Option<Self> {
        let file = file.canonicalize().ok().filter(|file| file.ends_with(DATABASE))?;
        Some(Self(file.parent()?.into())).filter(|folder| folder.0.join(LOCK).exists())
    }

    /// Served again, the old database would run the same open approvals, and know of no later revocation.
    pub(super) fn mark_moved(&self) -> Result<()> {
        self.write(MOVED, "gatehouse.db was moved to another database with `gatehouse restore`.")
    }

    pub fn is_used(&self) -> bool {
        [DATABASE, CLI_CREDENTIAL].iter().any(|name| self.0.join(name).exists())
    }

    fn make(&self) -> Result<()> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.0).map_err(|cause| cannot_write(&self.0, &cause))
    }

    fn open_private(&self, name: &str) -> Result<File> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options
            .create(true)
            .append(true)
            .open(self.0.join(name))
            .map_err(|cause| cannot_write(&self.0.join(name), &cause))
    }

    fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.0.join(name)).ok().map(|text| text.trim().into())
    }

    fn keep(&self, file: NamedTempFile, name: &str) -> io::Result<()> {
        file.as_file().sync_all()?;
        file.persist(self.0.join(name))?;
        #[cfg(unix)]
        File::open(&self.0)?.sync_all()?;
        Ok(())
    }

    /// Whole or not at all, and on disk before it returns: data may be encrypted under it the next moment.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        self.make()?;
        let write = || -> io::Result<()> {
            let mut file = NamedTempFile::with_prefix_in(SCRATCH_PREFIX, &self.0)?;
            writeln!(file, "{text}")?;
            self.keep(file, name)
        };
        write().map_err(|cause| cannot_write(&self.0.join(name), &cause))
    }
}

fn cannot_write(path: &Path, cause: &io::Error) -> Error {
    Error::Setup(format!("cannot write {}: {cause}", path.display()))
}
