//! What the host does when a stream reaches it: a host function, or a graph's copy of pageable memory.

use warpwright_driver::Until;

use super::copy::Transfer;
use super::stream::Stream;
use super::{Call, Progress, Step, require};
use crate::MachineCall;
use crate::error::{Error, Result};
use crate::link::Command;

/// A function of the program.
#[derive(Clone, Copy)]
pub struct HostFunction {
    pub address: u64,
    pub data: u64,
    /// A callback is also given its stream and a status, and runs even after a fault.
    pub callback_stream: Option<u64>,
}

pub enum HostWork {
    Function(HostFunction),
    Copy(Transfer),
}

/// The work is done once `event` has completed, and then releases `semaphore`.
pub struct HostTurn {
    pub stream: usize,
    event: usize,
    semaphore: usize,
    work: HostWork,
}

/// What a stream's own thread does for a turn. After a fault, the stream has nothing to wait for.
pub fn steps_of(HostTurn { event, semaphore, work, .. }: HostTurn) -> [Step; 3] {
    [
        Box::new(move |call| {
            call.check_for_fault().map_or(Ok(()), |()| call.wait(Until::Event(event)))
        }),
        Box::new(move |call| {
            call.update_host_from_mirrors();
            match (work, call.check_for_fault()) {
                (
                    HostWork::Function(HostFunction {
                        address,
                        data,
                        callback_stream: Some(stream),
                    }),
                    status,
                ) => {
                    let status = status.err().map_or(0, |it| it as u64);
                    call.progress = Some(Progress::Invokes([address, stream, status, data]));
                }
                (HostWork::Function(HostFunction { address, data, .. }), Ok(())) => {
                    call.progress = Some(Progress::Invokes([address, data, 0, 0]));
                }
                // The program may have ended, or freed the memory, and no call is left to tell of it.
                (HostWork::Copy(transfer), Ok(())) => _ = call.move_now(&transfer),
                (_, Err(_)) => {}
            }
            Ok(())
        }),
        Box::new(move |call| {
            call.update_exposed_mirrors();
            call.check_for_fault().map_or(Ok(()), |()| call.submit(MachineCall::Release(semaphore)))
        }),
    ]
}

/// Lets a little time pass for a process whose thread spins on memory.
pub fn steps_of_a_spin() -> [Step; 1] {
    [Box::new(|call| {
        call.check_for_fault()?;
        call.update_mapped_mirrors();
        call.thread.has_synchronised = true;
        call.submit(MachineCall::FailedQuery(Until::Context(call.context())))
    })]
}

impl Call<'_> {
    pub(super) fn add_host_turn(&mut self, stream: &Stream, work: HostWork) -> Result {
        let is_function = matches!(work, HostWork::Function(_));
        if is_function && !std::mem::replace(&mut self.process.has_callback_thread, true) {
            require(self.ask(Command::StartCallbackThread, &[])? == 0, Error::OperatingSystem)?;
        }
        let event =
            self.machine.add_event(self.process.contexts[stream.gpu], Some("host function"));
        let (stream, semaphore) = (stream.id, self.machine.add_semaphore());
        self.submit(MachineCall::Record { stream, event })?;
        self.submit(MachineCall::Hold { stream, semaphore })?;
        self.then(move |call| {
            call.process.host_turns.push(HostTurn { stream, event, semaphore, work });
            Ok(())
        })
    }
}
