//! Where the files are: in a directory, or in memory.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::error::Error;

pub const LOCK: &str = "lock";
pub const UNFINISHED: &str = ".tmp";

pub fn segment_name(segment: u64) -> String {
    format!("{segment:012}.journal")
}

pub fn segment_of(name: &str) -> Option<u64> {
    name.strip_suffix(".journal")?.parse().ok().filter(|segment| segment_name(*segment) == name)
}

pub trait Medium: Send + Sync {
    /// Names and sizes.
    fn list(&self) -> io::Result<BTreeMap<String, u64>>;

    /// Fewer bytes than `length` if the file ends.
    fn read(&self, name: &str, offset: u64, length: u64) -> io::Result<Vec<u8>>;

    /// Makes the file end with `bytes` at `offset`, whatever a failed write has left there. They are on disk when it
    /// returns, and so is the name of a file that `is_new`.
    fn commit(&self, name: &str, offset: u64, bytes: &[u8], is_new: bool) -> io::Result<()>;

    /// All or nothing, and on disk when it returns.
    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()>;

    fn remove(&self, name: &str) -> io::Result<()>;

    fn unlock(&self) {}

    /// For messages.
    fn describe(&self, name: &str) -> String;

    fn failure(&self, doing: &str, name: &str, error: &io::Error) -> Error {
        Error::Storage(format!("cannot {doing} {}: {error}", self.describe(name)))
    }
}

pub struct Directory {
    path: PathBuf,
    lock: Mutex<Option<File>>,
}

impl Directory {
    pub fn for_reading(path: &Path) -> Self {
        Self { path: path.to_owned(), lock: Mutex::default() }
    }

    /// The system lets go of the lock when the process ends, however it ends.
    pub fn lock(&self) -> Result<(), Error> {
        let open = || File::options().create(true).truncate(false).write(true).open(self.path.join(LOCK));
        let file = self.create().and_then(|()| open()).map_err(|error| self.failure("open", "", &error))?;
        match file.try_lock() {
            Ok(()) => *self.lock.lock() = Some(file),
            Err(TryLockError::WouldBlock) => {
                return Err(Error::Storage(format!("{} is in use by another engine", self.path.display())));
            }
            Err(TryLockError::Error(error)) => return Err(self.failure("lock", LOCK, &error)),
        }
        Ok(())
    }

    fn create(&self) -> io::Result<()> {
        let parents = parents_to_sync(&std::path::absolute(&self.path)?);
        fs::create_dir_all(&self.path)?;
        parents.iter().try_for_each(|parent| match sync_names(parent) {
            // A folder may let us through without letting us open it.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            outcome => outcome,
        })
    }
}

/// A power cut can undo a new folder, with all that is in it, until its parent has been synced.
fn parents_to_sync(directory: &Path) -> Vec<PathBuf> {
    let is_new = |folder: &&Path| if *folder == directory { !folder.join(LOCK).exists() } else { !folder.exists() };
    directory.ancestors().take_while(is_new).filter_map(Path::parent).map(Path::to_owned).collect()
}

fn sync_names(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

impl Medium for Directory {
    fn list(&self) -> io::Result<BTreeMap<String, u64>> {
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            match fs::metadata(entry.path()) {
                // The writer may be removing it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                metadata => _ = files.insert(entry.file_name().to_string_lossy().into_owned(), metadata?.len()),
            }
        }
        Ok(files)
    }

    fn read(&self, name: &str, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) =
            (File::open(self.path.join(name))?, Vec::with_capacity(length.min(1 << 24) as usize));
        file.seek(SeekFrom::Start(offset))?;
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn commit(&self, name: &str, offset: u64, bytes: &[u8], is_new: bool) -> io::Result<()> {
        let mut file = File::options().create(offset == 0).truncate(false).write(true).open(self.path.join(name))?;
        if file.metadata()?.len() > offset {
            file.set_len(offset)?;
        }
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)?;
        // A descriptor that is opened later may never hear that these bytes failed to reach the disk.
        file.sync_data()?;
        if is_new { sync_names(&self.path) } else { Ok(()) }
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let unfinished = self.path.join(format!("{name}{UNFINISHED}"));
        let written =
            File::create(&unfinished).and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
        written.inspect_err(|_| drop(fs::remove_file(&unfinished)))?;
        fs::rename(unfinished, self.path.join(name))?;
        sync_names(&self.path)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))?;
        sync_names(&self.path)
    }

    fn unlock(&self) {
        // A child process that is being started may hold a copy of the descriptor, so closing it is not enough.
        self.lock.lock().take().into_iter().for_each(|file| drop(file.unlock()));
    }

    fn describe(&self, name: &str) -> String {
        if name.is_empty() { self.path.clone() } else { self.path.join(name) }.display().to_string()
    }
}

pub struct Memory {
    files: Mutex<BTreeMap<String, Vec<u8>>>,
    /// For the journal. Beyond it, writes fail as on a full disk.
    capacity: u64,
}

impl Memory {
    pub fn new(capacity: u64) -> Self {
        Self { files: Mutex::default(), capacity }
    }
}

impl Medium for Memory {
    fn list(&self) -> io::Result<BTreeMap<String, u64>> {
        Ok(self.files.lock().iter().map(|(name, bytes)| (name.clone(), bytes.len() as u64)).collect())
    }

    fn read(&self, name: &str, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let files = self.files.lock();
        let rest = files.get(name).ok_or(io::ErrorKind::NotFound)?.get(offset as usize..).unwrap_or_default();
        Ok(rest[..length.min(rest.len() as u64) as usize].to_vec())
    }

    fn commit(&self, name: &str, offset: u64, bytes: &[u8], _: bool) -> io::Result<()> {
        let mut files = self.files.lock();
        let journal = files.iter().filter(|(name, _)| segment_of(name).is_some());
        if journal.map(|(_, bytes)| bytes.len() as u64).sum::<u64>() > self.capacity {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let file = files.entry(name.to_owned()).or_default();
        file.truncate(offset as usize);
        file.extend_from_slice(bytes);
        Ok(())
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.files.lock().insert(name.to_owned(), bytes.to_vec());
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.files.lock().remove(name);
        Ok(())
    }

    fn describe(&self, _: &str) -> String {
        "the journal in memory".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parent_of_each_new_folder_is_synced() {
        let root = tempfile::tempdir().unwrap();
        let (site, data) = (root.path().join("site"), root.path().join("site/data"));
        assert_eq!(parents_to_sync(&data), [site.clone(), root.path().to_owned()]);
        fs::create_dir_all(&data).unwrap();
        assert_eq!(parents_to_sync(&data), [site]);
        Directory::for_reading(&data).lock().unwrap();
        assert_eq!(parents_to_sync(&data), [] as [PathBuf; 0]);
    }
}
