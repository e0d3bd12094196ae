//! Safe wrappers of the Win32 calls that start a process in a Job Object and end it.

use std::ffi::OsStr;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::{io, ptr, slice};

use sysinfo::Pid;
use windows_sys::Win32::Foundation::{
    ERROR_MORE_DATA, FALSE, HANDLE, HANDLE_FLAG_INHERIT, INVALID_HANDLE_VALUE, SetHandleInformation,
};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::Environment::GetCommandLineW;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList,
    JobObjectExtendedLimitInformation, OpenJobObjectW, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    OpenProcess, OpenThread, PROCESS_QUERY_INFORMATION, PROCESS_SET_QUOTA, PROCESS_TERMINATE, ResumeThread,
    THREAD_SUSPEND_RESUME, TerminateProcess,
};
use windows_sys::core::BOOL;

const KILLED_EXIT_CODE: u32 = 1;
/// `JOB_OBJECT_ASSIGN_PROCESS`.
const MAY_ADD: u32 = 1;
/// A job with more members than this is still ended whole, but only these are listed.
const MAX_LISTED: usize = 4096;

/// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room for its list.
#[repr(C)]
struct ProcessIdList {
    assigned: u32,
    listed: u32,
    pids: [usize; MAX_LISTED],
}

/// Its handle is not inheritable, so it closes when this process dies.
#[derive(Debug)]
pub struct JobObject(OwnedHandle);

impl JobObject {
    /// Its members end when its handle closes.
    pub fn new() -> io::Result<Self> {
        // SAFETY: both arguments are optional, and the new handle is ours.
        let job = Self(unsafe { own(CreateJobObjectW(ptr::null(), ptr::null())) }?);
        job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        Ok(job)
    }

    /// The same, but what a member starts is no member.
    pub fn tether() -> io::Result<Self> {
        let job = Self::new()?;
        job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK)?;
        Ok(job)
    }

    /// One to which other processes can add members. These outlive its handle.
    pub fn named(name: &OsStr) -> io::Result<Self> {
        // SAFETY: the name ends in a zero and outlives the call, and the new handle is ours.
        unsafe { own(CreateJobObjectW(ptr::null(), wide(name).as_ptr())) }.map(Self)
    }

    /// Only to add members.
    pub fn open(name: &OsStr) -> io::Result<Self> {
        // SAFETY: as above.
        unsafe { own(OpenJobObjectW(MAY_ADD, FALSE, wide(name).as_ptr())) }.map(Self)
    }

    pub fn add(&self, pid: Pid) -> io::Result<()> {
        let process = open_process(pid, PROCESS_SET_QUOTA | PROCESS_TERMINATE)?;
        // SAFETY: both handles are open.
        check(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process.as_raw_handle()) })
    }

    pub fn members(&self) -> io::Result<Vec<Pid>> {
        let mut list = ProcessIdList { assigned: 0, listed: 0, pids: [0; MAX_LISTED] };
        let (class, size) = (JobObjectBasicProcessIdList, size_of_val(&list) as u32);
        // SAFETY: the buffer has the layout of this class, and the size given.
        let queried = check(unsafe {
            QueryInformationJobObject(self.0.as_raw_handle(), class, (&raw mut list).cast(), size, ptr::null_mut())
        });
        match queried {
            Err(error) if error.raw_os_error() != Some(ERROR_MORE_DATA.cast_signed()) => Err(error),
            _ => Ok(list.pids.into_iter().take(list.listed as usize).map(Pid::from).collect()),
        }
    }

    pub fn kill_all(&self) -> io::Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { TerminateJobObject(self.0.as_raw_handle(), KILLED_EXIT_CODE) })
    }

    /// Does nothing if the pid has passed to a process outside the job.
    pub fn kill(&self, pid: Pid) -> io::Result<()> {
        // Windows would answer with the limited right too, but Wine does not.
        let process = open_process(pid, PROCESS_QUERY_INFORMATION | PROCESS_TERMINATE)?;
        let mut is_member = FALSE;
        // SAFETY: both handles are open, and the flag outlives the call.
        check(unsafe { IsProcessInJob(process.as_raw_handle(), self.0.as_raw_handle(), &raw mut is_member) })?;
        if is_member == FALSE {
            return Ok(());
        }
        // SAFETY: the handle is open.
        check(unsafe { TerminateProcess(process.as_raw_handle(), KILLED_EXIT_CODE) })
    }

    /// Lets the members outlive the job's handle.
    pub fn release(&self) -> io::Result<()> {
        self.set_limits(0)
    }

    fn set_limits(&self, flags: u32) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the buffer has the layout of this class, and the size given.
        check(unsafe { SetInformationJobObject(self.0.as_raw_handle(), class, (&raw const limits).cast(), size) })
    }
}

/// A new process gets every inheritable handle, besides the pipes that it is given. A leftover that
/// got the host's stdout would keep whoever reads it waiting.
pub fn withhold_own_stdio() {
    for handle in [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        // SAFETY: the call checks the handle. It fails only for a stream that we do not have.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Starts a process that was created suspended. The standard library keeps its thread's handle to itself.
pub fn resume(pid: Pid) -> io::Result<()> {
    // SAFETY: the call takes no pointers, and the new handle is ours.
    let threads = unsafe { own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0)) }?;
    let mut entry = THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() };
    // SAFETY: the snapshot is open, and the entry states its own size.
    check(unsafe { Thread32First(threads.as_raw_handle(), &raw mut entry) })?;
    while entry.th32OwnerProcessID != pid.as_u32() {
        // SAFETY: as above.
        check(unsafe { Thread32Next(threads.as_raw_handle(), &raw mut entry) })?;
    }
    // SAFETY: the call takes no pointers, and the new handle is ours.
    let thread = unsafe { own(OpenThread(THREAD_SUSPEND_RESUME, FALSE, entry.th32ThreadID)) }?;
    // SAFETY: the handle is open.
    check((unsafe { ResumeThread(thread.as_raw_handle()) } != u32::MAX).into())
}

/// This process's own, before any splitting.
pub fn command_line() -> String {
    // SAFETY: the system keeps this string, which ends in a zero, for as long as the process lives.
    String::from_utf16_lossy(unsafe {
        let start = GetCommandLineW();
        slice::from_raw_parts(start, (0..usize::MAX).take_while(|index| *start.add(*index) != 0).count())
    })
}

fn wide(text: &OsStr) -> Vec<u16> {
    text.encode_wide().chain([0]).collect()
}

fn open_process(pid: Pid, access: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call takes no pointers, and the new handle is ours.
    unsafe { own(OpenProcess(access, FALSE, pid.as_u32())) }
}

/// # Safety
///
/// `handle` must come straight from a call that opens one.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: it is open, and nothing else will close it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded == FALSE { Err(io::Error::last_os_error()) } else { Ok(()) }
}
