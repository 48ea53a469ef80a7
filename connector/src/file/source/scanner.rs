//! The file source's thread.

use std::io::{self, Read};
use std::mem;

use bytes::Bytes;
use leveret_conn::{Message, Properties};
use tokio::sync::mpsc::Sender;

use super::fault::Fault;
use super::lines::Lines;
use super::resume::Progress;
use crate::disk::read_some;
use crate::file::{dump, load};
use crate::{BadRecord, Batch, Error, Format, Origin, Record, Result};

const READ_BYTES: usize = 128 << 10;
const BATCH_RECORDS: usize = 1024;

#[derive(Debug)]
pub(super) enum Scanned {
    Batch(Batch),
    End(Result<()>),
}

pub(super) struct Scanner {
    name: String,
    input: Box<dyn Read + Send>,
    format: Format,
    limit: usize,
    load: Option<String>,
    /// An earlier run has committed this many records.
    skip: u64,
    position: u64,
    batch: Batch,
}

impl Scanner {
    pub(super) fn new(
        name: String,
        input: Box<dyn Read + Send>,
        format: Format,
        limit: usize,
        progress: Option<&Progress>,
    ) -> Self {
        let load = progress.map(|progress| progress.load.clone());
        let skip = progress.map_or(0, |progress| progress.records);
        Self { name, input, format, limit, load, skip, position: 0, batch: Batch::default() }
    }

    pub(super) fn run(mut self, reader: &Sender<Scanned>) {
        let end = match self.format {
            Format::Raw => self.scan_whole(),
            Format::Lines => self.scan_lines(self.limit, reader),
            Format::Dump => self.scan_lines(dump::line_limit(self.limit), reader),
        };
        self.send(reader);
        let _ = reader.blocking_send(Scanned::End(end.map_err(Error::io("read", &self.name))));
    }

    fn scan_whole(&mut self) -> io::Result<()> {
        let mut body = Vec::new();
        self.input.by_ref().take((self.limit as u64).saturating_add(1)).read_to_end(&mut body)?;
        if body.len() > self.limit {
            return Err(Fault::TooLong(self.limit).at("it"));
        }
        self.add(body.into(), 0)
    }

    fn scan_lines(&mut self, limit: usize, reader: &Sender<Scanned>) -> io::Result<()> {
        let (mut lines, mut block) = (Lines::new(limit), vec![0; READ_BYTES]);
        while !reader.is_closed() {
            let count = read_some(&mut self.input, &mut block)?;
            lines.feed(&block[..count]);
            while let Some(line) =
                lines.next().map_err(|fault| fault.at(format!("line {}", lines.number() + 1)))?
            {
                self.add(line, lines.number())?;
                if self.batch.len() == BATCH_RECORDS {
                    self.send(reader);
                }
            }
            if count == 0 {
                break;
            }
            // The next read may wait for ever.
            self.send(reader);
        }
        Ok(())
    }

    fn add(&mut self, text: Bytes, line: u64) -> io::Result<()> {
        if self.format == Format::Dump && text.trim_ascii().is_empty() {
            return Ok(());
        }
        self.position += 1;
        if self.position <= self.skip {
            return Ok(());
        }
        let origin = Origin::new(self.position).on_line(line);
        let mut record = Record::new(Message::new(text)).with_origin(origin);
        if self.format == Format::Dump {
            match dump::read(record.body(), self.limit) {
                Ok(parsed) => record = parsed.with_origin(origin),
                Err(reason) => {
                    self.batch.bad.push(BadRecord::new(record, reason));
                    return Ok(());
                }
            }
        } else if let Some(load) = &self.load {
            let properties =
                Properties::builder().message_id(load::message_id(load, self.position));
            record.set_properties(properties.build().map_err(io::Error::other)?);
        }
        self.batch.records.push(record);
        Ok(())
    }

    fn send(&mut self, reader: &Sender<Scanned>) {
        if !self.batch.is_empty() {
            // It fails only if the reader has stopped, which the next read notices.
            let _ = reader.blocking_send(Scanned::Batch(mem::take(&mut self.batch)));
        }
    }
}
