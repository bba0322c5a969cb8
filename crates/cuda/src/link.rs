//! The link to a program: its messages, and its memory. `shim/driver.c` is the other end.
//!
//! Each process, and each of its threads, has a socket of its own. A thread sends a call, obeys any
//! number of commands, each with a result, and goes on once it is told what the call returns.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use bytemuck::{Pod, Zeroable};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use crate::error::{Error, Result};

pub const ARGUMENTS: usize = 16;
const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Packet {
    kind: u32,
    major: u32,
    name: [u8; 64],
    words: [u64; ARGUMENTS],
}

pub struct Request {
    pub name: String,
    /// The version of the runtime that the program was linked with, or 0 for the driver API.
    pub major: u32,
    pub words: [u64; ARGUMENTS],
}

pub enum Message {
    /// `parent` is the process that this one was forked from, if that one had connected.
    NewProcess {
        parent: i32,
        memory: Memory,
    },
    NewThread {
        tid: i32,
    },
    Call(Box<Request>),
    Result(u64),
}

/// What a thread is told to do. Its arguments are in the order that the comments give.
#[derive(Clone, Copy)]
pub enum Command {
    /// The call's result.
    Return,
    /// An address and a length, and a file.
    Map,
    /// An address and a length.
    Unmap,
    /// A length.
    Allocate,
    /// An address from `Allocate`, which is freed, and a length.
    Print,
    Flush,
    /// The address of a name.
    FindSymbol,
    StartCallbackThread,
    /// A function, and up to three arguments.
    Invoke,
}

pub struct Link(pub OwnedFd);

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Link {
    /// Waits for a message. `None` once the other end has gone, or has sent something else.
    pub fn receive(&self) -> Option<Message> {
        let (mut packet, mut space) =
            (Packet::zeroed(), [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let data = &mut [IoSliceMut::new(bytemuck::bytes_of_mut(&mut packet))];
        let received = rustix::io::retry_on_intr(|| {
            net::recvmsg(self, data, &mut attached, RecvFlags::CMSG_CLOEXEC)
        });
        let Packet { kind, major, name, words } =
            received.ok().filter(|it| it.bytes == size_of::<Packet>()).map(|_| packet)?;
        Some(match (kind, attached.drain().next()) {
            (0, Some(RecvAncillaryMessage::ScmRights(mut files))) => Message::NewProcess {
                parent: words[0] as i32,
                memory: Memory(files.next()?.into()),
            },
            (1, _) => Message::NewThread { tid: words[0] as i32 },
            (2, _) => {
                let name = String::from_utf8_lossy(&name).trim_end_matches('\0').into();
                Message::Call(Request { name, major, words }.into())
            }
            (3, _) => Message::Result(words[0]),
            _ => return None,
        })
    }

    /// If the other end has gone, the next [`Self::receive`] says so.
    pub fn send(&self, command: Command, arguments: &[u64], file: Option<BorrowedFd>) {
        let mut words = [command as u64, 0, 0, 0, 0];
        words[1..][..arguments.len()].copy_from_slice(arguments);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            attached.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        let data = [IoSlice::new(bytemuck::bytes_of(&words))];
        _ = rustix::io::retry_on_intr(|| {
            net::sendmsg(self, &data, &mut attached, SendFlags::NOSIGNAL)
        });
    }

    /// Sends a command, and waits for its result.
    pub fn ask(
        &self,
        command: Command,
        arguments: &[u64],
        file: Option<BorrowedFd>,
    ) -> Result<u64> {
        self.send(command, arguments, file);
        match self.receive() {
            Some(Message::Result(result)) => Ok(result),
            _ => Err(Error::OperatingSystem),
        }
    }
}

/// A process's address space. An address that it has not mapped is an invalid argument.
pub struct Memory(File);

impl Memory {
    pub fn read_into(&self, address: u64, bytes: &mut [u8]) -> Result {
        self.0.read_exact_at(bytes, address).map_err(|_| Error::InvalidValue)
    }

    pub fn read(&self, address: u64, bytes: usize) -> Result<Vec<u8>> {
        let mut bytes = bytemuck::try_zeroed_vec(bytes).map_err(|()| Error::MemoryAllocation)?;
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    pub fn get<T: Pod>(&self, address: u64) -> Result<T> {
        let mut value = T::zeroed();
        self.read_into(address, bytemuck::bytes_of_mut(&mut value)).map(|()| value)
    }

    pub fn array<T: Pod>(&self, address: u64, count: u64) -> Result<Vec<T>> {
        let bytes = (count as usize).checked_mul(size_of::<T>()).ok_or(Error::InvalidValue)?;
        Ok(bytemuck::pod_collect_to_vec(&self.read(address, bytes)?))
    }

    /// The bytes before the first NUL, which must be among the first `most`.
    pub fn c_string(&self, address: u64, most: u64) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        while (text.len() as u64) < most {
            let at = address.wrapping_add(text.len() as u64);
            let page = self.read(at, (PAGE_BYTES - at % PAGE_BYTES) as usize)?;
            let end = page.iter().position(|&byte| byte == 0);
            text.extend(&page[..end.unwrap_or(page.len())]);
            if end.is_some() {
                return Ok(text);
            }
        }
        Err(Error::InvalidValue)
    }

    pub fn name(&self, address: u64) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.c_string(address, 1 << 20)?).into())
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result {
        self.0.write_all_at(bytes, address).map_err(|_| Error::InvalidValue)
    }

    pub fn put(&self, address: u64, value: impl Pod) -> Result {
        self.write(address, bytemuck::bytes_of(&value))
    }

    /// As [`Self::put`], for a result that the caller may decline with a null pointer.
    pub fn put_if_wanted(&self, address: u64, value: impl Pod) -> Result {
        if address == 0 { Ok(()) } else { self.put(address, value) }
    }
}
