//! Keeping both ends of a command's output in memory, and all of a long one in a file.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, Write};

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::{Exceeded, Exit, Output, TMP};

pub const CHUNK_BYTES: usize = 64 << 10;

/// The files of long outputs. The oldest go first, so that they cannot reach the disk limit.
pub struct SavedOutputs {
    bytes_each: u64,
    files: RefCell<VecDeque<(String, u64)>>,
}

impl SavedOutputs {
    pub fn new(bytes_each: u64) -> Self {
        Self { bytes_each, files: RefCell::default() }
    }

    fn create(&self, number: u64) -> io::Result<SavedOutput<'_>> {
        let folder = format!("{TMP}/lockwork-output");
        fs::create_dir_all(&folder)?;
        let path = format!("{folder}/{number}.log");
        // Never opened as it is: a command may have left a FIFO under this name.
        let _ = fs::remove_file(&path);
        Ok(SavedOutput { file: File::create_new(&path)?, path, bytes: 0, full: false, among: self })
    }

    fn add(&self, path: String, bytes: u64) {
        let mut files = self.files.borrow_mut();
        files.push_back((path, bytes));
        while files.iter().map(|(_, bytes)| bytes).sum::<u64>() / 2 > self.bytes_each
            && let Some((oldest, _)) = files.pop_front()
        {
            let _ = fs::remove_file(oldest);
        }
    }
}

struct SavedOutput<'a> {
    file: File,
    path: String,
    bytes: u64,
    full: bool,
    among: &'a SavedOutputs,
}

impl SavedOutput<'_> {
    fn append(&mut self, chunk: &[u8]) {
        let room = self.among.bytes_each - self.bytes;
        let chunk = &chunk[..room.min(chunk.len() as u64) as usize];
        // After one failed write there are no more, so the file never has a gap.
        self.full = self.full || self.file.write_all(chunk).is_err();
        if !self.full {
            self.bytes += chunk.len() as u64;
        }
    }
}

impl Drop for SavedOutput<'_> {
    fn drop(&mut self) {
        self.among.add(std::mem::take(&mut self.path), self.bytes);
    }
}

pub struct Recorder<'a> {
    keep_bytes: usize,
    number: u64,
    saved: &'a SavedOutputs,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total_bytes: u64,
    file: Option<SavedOutput<'a>>,
    chunk: Vec<u8>,
}

impl<'a> Recorder<'a> {
    pub fn new(keep_bytes: usize, number: u64, saved: &'a SavedOutputs) -> Self {
        Self {
            keep_bytes,
            number,
            saved,
            head: Vec::new(),
            tail: VecDeque::new(),
            total_bytes: 0,
            file: None,
            chunk: Vec::with_capacity(CHUNK_BYTES),
        }
    }

    /// Never returns: the end of the pipe says nothing about the end of the command.
    pub async fn follow(&mut self, pipe: &mut pipe::Receiver) -> Infallible {
        while let Ok(1..) = pipe.read_buf(&mut self.chunk).await {
            self.record_chunk();
        }
        std::future::pending().await
    }

    /// Takes what the pipe holds now, and no more: a process in the background may write forever.
    pub fn finish(
        mut self,
        pipe: pipe::Receiver,
        exit: Exit,
        exceeded: Option<Exceeded>,
    ) -> Output {
        let end = self.total_bytes + rustix::io::ioctl_fionread(&pipe).unwrap_or(0);
        loop {
            let read = rustix::io::read(&pipe, spare_capacity(&mut self.chunk));
            self.record_chunk();
            match read {
                Ok(0) => break,
                Ok(_) if self.total_bytes <= end => {}
                Ok(_) | Err(Errno::AGAIN) => {
                    tokio::task::spawn_local(discard(pipe));
                    break;
                }
                Err(_) => break,
            }
        }
        Output {
            exit,
            head: self.head.into(),
            tail: Vec::from(self.tail).into(),
            total_bytes: self.total_bytes,
            full_output_path: self.file.as_ref().map(|file| file.path.clone()),
            saved_bytes: self.file.as_ref().map_or(0, |file| file.bytes),
            exceeded,
        }
    }

    fn record_chunk(&mut self) {
        let keep = self.keep_bytes as u64;
        let was_cut = self.total_bytes > keep;
        self.total_bytes += self.chunk.len() as u64;
        if was_cut {
            if let Some(file) = &mut self.file {
                file.append(&self.chunk);
            }
            self.tail.extend(&self.chunk);
        } else {
            self.head.extend(&self.chunk);
            if self.total_bytes > keep {
                self.cut();
            }
        }
        self.tail.drain(..self.tail.len().saturating_sub(self.keep_bytes.div_ceil(2)));
        self.chunk.clear();
    }

    fn cut(&mut self) {
        self.file = self.saved.create(self.number).ok();
        if let Some(file) = &mut self.file {
            file.append(&self.head);
        }
        self.tail = self.head.split_off(self.keep_bytes / 2).into();
    }
}

/// A server left in the background must meet neither a closed pipe nor a full one.
async fn discard(mut pipe: pipe::Receiver) {
    let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
}
