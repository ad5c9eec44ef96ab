//! Reading a pipe without waiting for ever.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::observer::Watch;

pub const BLOCK: usize = 1 << 16;
/// A pipe that is silent for this long has nothing more at hand.
pub const PATIENCE: Duration = Duration::from_millis(30);

/// A thread does the blocking reads, so that this side can notice silence and Ctrl-C.
pub struct Pipe {
    blocks: mpsc::Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    failure: Option<io::Error>,
    has_ended: bool,
    /// Nothing came when last looked for, so it is not worth waiting again until something has.
    pub is_dry: bool,
}

impl Pipe {
    /// With no path it is standard input.
    pub fn start(path: Option<PathBuf>) -> Self {
        let (sender, blocks) = mpsc::sync_channel(8);
        std::thread::spawn(move || {
            let pump = || {
                let mut source: Box<dyn Read> =
                    if let Some(path) = path { Box::new(File::open(path)?) } else { Box::new(io::stdin()) };
                let mut block = vec![0; BLOCK];
                loop {
                    match source.read(&mut block) {
                        Ok(count) if count == 0 || sender.send(Ok(block[..count].to_vec())).is_err() => return Ok(()),
                        Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                        _ => {}
                    }
                }
            };
            pump().unwrap_or_else(|error| drop(sender.send(Err(error))));
        });
        Self { blocks, current: Cursor::default(), failure: None, has_ended: false, is_dry: false }
    }

    pub fn is_ready(&mut self, patience: Duration) -> bool {
        if self.current.position() == self.current.get_ref().len() as u64 && !self.has_ended {
            match self.blocks.recv_timeout(patience) {
                Ok(Ok(block)) => self.current = Cursor::new(block),
                Err(mpsc::RecvTimeoutError::Timeout) => return false,
                end => (self.has_ended, self.failure) = (true, end.ok().and_then(Result::err)),
            }
        }
        true
    }
}

pub struct PipeReader(pub Rc<RefCell<Pipe>>, pub Watch);

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut pipe, since) = (self.0.borrow_mut(), Instant::now());
        while !self.1.is_stopped() {
            if pipe.is_ready(PATIENCE) {
                return pipe.failure.take().map_or_else(|| pipe.current.read(buffer), Err);
            }
            self.1.tell(|observer| observer.quiet(since.elapsed()));
        }
        Ok(0)
    }
}
